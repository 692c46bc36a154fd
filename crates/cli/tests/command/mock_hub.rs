//! A stand-in for the Hub on this machine, which serves `some/model`: by default the tiny BERT.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::json;

use crate::support::{Folder, situ, tiny_files};

type Files = BTreeMap<String, Vec<u8>>;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const WEIGHTS: &str = "model.safetensors";

#[derive(Clone, Debug)]
pub struct Request {
    pub is_head: bool,
    /// Whether it went to the other host, which stores the weights.
    pub is_storage: bool,
    /// The file's name, or `listing` for the list of them.
    pub file: String,
    pub from: usize,
    pub token: Option<String>,
    /// How many such requests for the file came before it.
    pub repeats: usize,
}

pub struct Answer {
    /// The status, and any headers after it.
    pub head: String,
    pub body: Vec<u8>,
    /// Whether the connection stays open and silent after the body.
    pub stalls: bool,
}

impl Answer {
    pub fn empty(head: &str) -> Answer {
        Answer::of(head, Vec::new())
    }

    pub fn of(head: &str, body: Vec<u8>) -> Answer {
        Answer { head: format!("{head}\r\ncontent-length: {}", body.len()), body, stalls: false }
    }
}

pub struct Hub {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    /// Serves what the real Hub would, after `fault` has had its way with each answer.
    pub fn new(fault: impl Fn(&Request, &mut Answer) + Send + Sync + 'static) -> Hub {
        Hub::serving(tiny_files("bert"), fault)
    }

    pub fn serving(
        files: Files,
        fault: impl Fn(&Request, &mut Answer) + Send + Sync + 'static,
    ) -> Hub {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [endpoint, storage] =
            [0, 1].map(|at| format!("http://{}", listeners[at].local_addr().unwrap()));
        let (fault, requests) = (Arc::new(fault), Arc::new(Mutex::new(Vec::new())));
        for (listener, is_storage) in listeners.into_iter().zip([false, true]) {
            let (fault, requests, storage) = (fault.clone(), requests.clone(), storage.clone());
            let files = files.clone();
            thread::spawn(move || {
                let mut stalled = Vec::new();
                for mut stream in listener.incoming().flatten() {
                    let request = read(&stream, is_storage, &mut requests.lock().unwrap());
                    let mut answer = answer(&request, &files, &storage);
                    fault(&request, &mut answer);
                    _ = write!(stream, "HTTP/1.1 {}\r\nconnection: close\r\n\r\n", answer.head);
                    _ = stream.write_all(if request.is_head { &[] } else { &answer.body });
                    stalled.extend(answer.stalls.then_some(stream));
                }
            });
        }
        Hub { endpoint, requests }
    }

    pub fn sound() -> Hub {
        Hub::new(|_, _| {})
    }

    /// The command, with this as its Hub and with its cache in `home`.
    pub fn situ(&self, home: &Folder, arguments: &[&str]) -> Command {
        let mut command = situ(arguments);
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("HF_") || name.starts_with("HUGGING"))
        {
            command.env_remove(name);
        }
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HOME", home.path()).env("NO_PROXY", "*");
        command
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The byte from which each transfer of the weights was asked for.
    pub fn transfers(&self) -> Vec<usize> {
        self.requests().iter().filter(|x| x.is_storage && !x.is_head).map(|x| x.from).collect()
    }
}

fn read(stream: &TcpStream, is_storage: bool, earlier: &mut Vec<Request>) -> Request {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let after = |opening| lines.iter().find_map(|line| line.strip_prefix(opening));
    let (is_head, path) = (lines[0].starts_with("HEAD"), lines[0].split(' ').nth(1).unwrap());
    let file = path.strip_prefix("/some/model/resolve/").and_then(|rest| rest.split_once('/'));
    let file = file.map_or("listing", |(_, file)| file).to_owned();
    let is_same = |x: &&Request| (x.is_head, x.is_storage, &x.file) == (is_head, is_storage, &file);
    let request = Request {
        is_head,
        is_storage,
        from: after("range: bytes=").map_or(0, |from| from.trim_end_matches('-').parse().unwrap()),
        token: after("authorization: Bearer ").map(str::to_owned),
        repeats: earlier.iter().filter(is_same).count(),
        file,
    };
    earlier.push(request.clone());
    request
}

fn answer(request: &Request, files: &Files, storage: &str) -> Answer {
    if request.file == "listing" {
        let siblings: Vec<_> = files.keys().map(|name| json!({"rfilename": name})).collect();
        return Answer::of("200 OK", json!({"siblings": siblings}).to_string().into());
    }
    // As on a caching mirror, only the answer to HEAD names the commit.
    let commit =
        if request.is_head { format!("\r\nx-repo-commit: {COMMIT}") } else { String::new() };
    let Some(content) = files.get(&request.file) else {
        return Answer::empty(&format!("404 Not Found\r\nx-error-code: EntryNotFound{commit}"));
    };
    let size = content.len();
    let hex = |sum: &[u8]| sum.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let headers = match (request.file == WEIGHTS, request.is_storage) {
        (true, false) => {
            let hash = hex(digest(&SHA256, content).as_ref());
            return Answer::empty(&format!(
                "302 Found{commit}\r\nx-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\n\
                 location: {storage}/some/model/resolve/stored/{WEIGHTS}"
            ));
        }
        (true, true) => format!("\r\netag: \"{}\"", "f".repeat(64)),
        (false, _) => {
            let blob = [format!("blob {size}\0").as_bytes(), content].concat();
            format!(
                "{commit}\r\netag: W/\"{}\"",
                hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &blob).as_ref())
            )
        }
    };
    let status = match request.from {
        0 => "200 OK".into(),
        from => format!("206 Partial Content\r\ncontent-range: bytes {from}-{}/{size}", size - 1),
    };
    Answer::of(&(status + &headers), content[request.from..].to_vec())
}
