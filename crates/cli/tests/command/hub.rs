//! Downloads and the cache, against a stand-in for the Hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use crate::support::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves each request with `answer(path)`: the status line's end with any headers, and a body.
fn serve(answer: impl Fn(&str) -> (String, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = stream.unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let (mut head, mut body) = answer(request[0].split(' ').nth(1).unwrap());
            if request[0].starts_with("HEAD") {
                body.clear();
            } else {
                // As on a caching mirror.
                head = head.replace("x-repo-commit", "x-ignored");
            }
            let _ = write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
            let _ = stream.write_all(&body);
        }
    });
    endpoint
}

fn embed(endpoint: &str, cache: &Folder) -> Command {
    let mut command = situ(&["embed", "--json", "--model", "some/model", "Hello."]);
    command.env("HF_ENDPOINT", endpoint).env("HF_HUB_CACHE", cache.path()).env("NO_PROXY", "*");
    command.env_remove("HF_TOKEN").env_remove("HF_HUB_OFFLINE");
    command
}

#[test]
fn a_download_follows_redirects_fills_the_standard_cache_and_then_works_offline() {
    let model = Folder::of(MINILM, &["tokenizer.json"]);
    let folder = model.path().to_owned();
    let endpoint = serve(move |path| {
        let file = path.rsplit('/').next().unwrap();
        match fs::read(format!("{folder}/{file}")) {
            Err(_) => ("404 Not Found".into(), Vec::new()),
            Ok(body) if path.starts_with("/storage/") => ("200 OK".into(), body),
            Ok(_) => {
                let head =
                    format!("302 Found\r\nx-repo-commit: {COMMIT}\r\nlocation: /storage/{file}");
                (head + "\r\ncontent-length: 0", Vec::new())
            }
        }
    });
    let cache = Folder::new();
    let online = embed(&endpoint, &cache).json();
    assert_eq!(fs::read_to_string(cache.join("models--some--model/refs/main")).unwrap(), COMMIT);
    let config = cache.join(&format!("models--some--model/snapshots/{COMMIT}/config.json"));
    assert_eq!(fs::read(config).unwrap(), fs::read(model.join("config.json")).unwrap());

    let broken = serve(|_| ("500 Internal Server Error".into(), Vec::new()));
    assert_eq!(embed(&broken, &cache).json(), online);
}

#[test]
fn a_failed_download_names_its_cause_and_caches_nothing() {
    let cache = Folder::new();
    let cut_short = format!("200 OK\r\nx-repo-commit: {COMMIT}\r\ncontent-length: 100");
    for (head, cause) in [
        ("404 Not Found", "no such model"),
        ("401 Unauthorized", "HF_TOKEN"),
        ("503 Service Unavailable", "503"),
        ("200 OK", "not a Hugging Face Hub"),
        ("302 Found\r\nlocation: /again", "keeps redirecting"),
        (&cut_short, "stopped part way"),
    ] {
        let head = head.to_owned();
        let endpoint = serve(move |_| (head.clone(), b"{".to_vec()));
        embed(&endpoint, &cache).fails_with(cause);
        embed(&endpoint, &cache).env("HF_HUB_OFFLINE", "1").fails_with("HF_HUB_OFFLINE is set");
    }
    assert_eq!(fs::read_dir(cache.join("models--some--model/blobs")).unwrap().count(), 0);
}
