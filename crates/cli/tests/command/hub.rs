//! Downloads and the cache, against a stand-in for the Hub.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::mock_hub::*;
use crate::support::*;

const BUSY: &str = "503 Service Unavailable\r\nretry-after: 0";

fn embed(hub: &Hub, home: &Folder) -> Command {
    let mut command =
        hub.situ(home, &["embed", "--json", "--device", "cpu", "--model", "some/model"]);
    command.args(parse::<Vec<String>>(&reference("settings")["texts"]));
    command
}

#[track_caller]
fn assert_right(command: &mut Command) {
    let got: Vec<Vec<f32>> = parse(&command.json()["embeddings"]);
    let want: Vec<Vec<f32>> = parse(&reference("settings")["embed"][0]["answer"]["embeddings"]);
    assert_within(5e-5, &got.concat(), &want.concat(), command);
}

/// A file of the model's folder in the cache, within `HF_HOME`.
fn cached(section: &str, file: &str) -> String {
    format!("hub/models--some--model/{section}/{COMMIT}/{file}")
}

/// A cache as another client leaves it: with `files`, and with no word on whether they are sound.
fn unchecked_cache(files: impl Fn(&str) -> bool) -> Folder {
    let home = Folder::new();
    home.write("hub/models--some--model/refs/main", COMMIT);
    for (file, content) in tiny_files("bert").iter().filter(|(file, _)| files(file)) {
        home.write(&cached("snapshots", file), content);
    }
    home
}

fn damage(path: &str) {
    let mut content = fs::read(path).unwrap();
    content.iter_mut().rev().take(900).for_each(|byte| *byte = 0);
    fs::write(path, content).unwrap();
}

#[test]
fn a_download_fills_the_standard_cache_and_then_needs_no_network() {
    let (hub, home) = (Hub::sound(), Folder::new());
    assert_right(&mut embed(&hub, &home));
    assert_eq!(fs::read_to_string(home.join("hub/models--some--model/refs/main")).unwrap(), COMMIT);
    assert_eq!(
        fs::read(home.join(&cached("snapshots", WEIGHTS))).unwrap(),
        tiny_files("bert")[WEIGHTS]
    );
    let asked = hub.requests().len();
    assert_right(&mut embed(&hub, &home));
    assert_eq!(hub.requests().len(), asked);
}

#[test]
fn a_failed_download_names_its_cause_and_caches_nothing() {
    let home = Folder::new();
    for (head, cause, requests) in [
        ("404 Not Found\r\nx-error-code: RepoNotFound", "no such model", 1),
        ("401 Unauthorized", "HF_TOKEN", 1),
        ("403 Forbidden\r\nx-error-code: GatedRepo", "accept its terms", 1),
        (BUSY, "5 tries failed: the Hub answered 503", 5),
        ("429 Too Many Requests\r\nretry-after: 3600", "try again in 3600 seconds", 1),
        ("429 Too Many Requests\r\nretry-after: Fri, 01 Jan 2100 00:00:00 GMT", "try again in", 1),
        ("200 OK", "not a Hugging Face Hub", 1),
        ("302 Found\r\nlocation: again", "keeps redirecting", 10),
    ] {
        let hub = Hub::new(move |_, answer| *answer = Answer::empty(head));
        embed(&hub, &home).fails_with(cause);
        embed(&hub, &home).env("HF_HUB_OFFLINE", "1").fails_with("HF_HUB_OFFLINE is set");
        assert_eq!(hub.requests().len(), requests, "{head}");
    }
    assert!(!Path::new(&home.join("hub")).exists());
}

#[test]
fn a_busy_hub_is_asked_again() {
    let hub = Hub::new(|request, answer| match request.repeats {
        0 => *answer = Answer::empty(BUSY),
        1 => *answer = Answer::empty("429 Too Many Requests\r\nretry-after: 0"),
        _ => {}
    });
    assert_right(&mut embed(&hub, &Folder::new()));
}

#[test]
fn a_cut_or_stalled_transfer_is_resumed_for_as_long_as_it_gets_on() {
    let hub = Hub::new(|request, answer| {
        if request.is_storage && request.repeats < 7 {
            answer.body.truncate(100);
            answer.stalls = request.repeats == 3;
        }
    });
    assert_right(embed(&hub, &Folder::new()).env("HF_HUB_DOWNLOAD_TIMEOUT", "4"));
    assert_eq!(hub.transfers(), [0, 100, 200, 300, 400, 500, 600, 700]);
}

#[test]
fn a_later_run_resumes_even_where_the_server_sends_it_all_again() {
    let home = Folder::new();
    let failing = Hub::new(|request, answer| match (request.is_storage, request.repeats) {
        (true, 0) => answer.body.truncate(100),
        (true, _) => *answer = Answer::empty(BUSY),
        _ => {}
    });
    embed(&failing, &home).fails_with("cannot download model.safetensors");
    let without_ranges = Hub::new(|request, answer| {
        if request.is_storage {
            *answer = Answer::of("200 OK", tiny_files("bert")[WEIGHTS].clone());
        }
    });
    assert_right(&mut embed(&without_ranges, &home));
    assert_eq!(without_ranges.transfers(), [100]);
}

#[test]
fn a_body_of_another_size_or_hash_is_fetched_again_and_never_cached() {
    let once =
        Hub::new(|request, answer| match (&request.file[..], request.is_head, request.repeats) {
            ("modules.json", false, 0) => *answer = Answer::of("200 OK", b"[]".into()),
            ("config.json" | WEIGHTS, false, 0) => answer.body.reverse(),
            _ => {}
        });
    assert_right(&mut embed(&once, &Folder::new()));
    assert_eq!(once.transfers(), [0, 0]);

    for file in ["tokenizer.json", WEIGHTS] {
        let always = Hub::new(move |request, answer| {
            if request.file == file {
                answer.body.reverse();
            }
        });
        let home = Folder::new();
        embed(&always, &home).fails_with("another size or hash");
        assert!(!Path::new(&home.join(&cached("snapshots", file))).exists());
        assert_eq!(fs::read_dir(home.join("hub/models--some--model/blobs")).unwrap().count(), 0);
    }
}

#[test]
fn a_404_is_believed_only_on_the_hubs_own_word() {
    // This mirror never says `EntryNotFound`, but lists the files.
    let mirror = Hub::new(|request, answer| {
        if answer.head.starts_with("404")
            || (request.file == "tokenizer_config.json" && request.repeats == 0)
        {
            *answer = Answer::empty("404 Not Found");
        }
    });
    let home = Folder::new();
    assert_right(&mut embed(&mirror, &home));
    assert!(Path::new(&home.join(&cached("snapshots", "tokenizer_config.json"))).exists());

    let proxy = Hub::new(|request, answer| {
        if ["modules.json", "listing"].contains(&&request.file[..]) {
            *answer = Answer::empty("404 Not Found");
        }
    });
    let home = Folder::new();
    embed(&proxy, &home).fails_with("a proxy is at fault");
    assert!(!Path::new(&home.join(&cached(".no_exist", "modules.json"))).exists());
}

#[test]
fn what_another_client_cached_is_checked_once_and_mended() {
    let (hub, home) = (Hub::sound(), unchecked_cache(|file| file != "modules.json"));
    let marker = home.write(&cached(".no_exist", "modules.json"), "");
    let weights = home.join(&cached("snapshots", WEIGHTS));
    damage(&weights);
    assert_right(&mut embed(&hub, &home));
    let fetched: Vec<_> =
        hub.requests().into_iter().filter(|x| !x.is_head).map(|x| x.file).collect();
    assert_eq!(fetched, ["modules.json", WEIGHTS, WEIGHTS]);
    assert!(!Path::new(&marker).exists());

    damage(&weights);
    embed(&hub, &home).env("HF_HUB_OFFLINE", "1").fails_with("damaged model.safetensors");
    assert_right(&mut embed(&hub, &home));
}

#[test]
fn what_another_client_cached_runs_without_the_hub() {
    let home = unchecked_cache(|file| file != "config_sentence_transformers.json");
    let broken = Hub::new(|_, answer| *answer = Answer::empty(BUSY));
    assert_right(embed(&broken, &home).env("HF_HUB_OFFLINE", "1"));
    assert_right(&mut embed(&broken, &home));
    assert_eq!(broken.requests().len(), 2);
}

#[test]
fn the_token_goes_to_the_hub_and_to_no_other_host() {
    let tokens = |variables: &[(&str, &str)]| {
        let (hub, home) = (Hub::sound(), Folder::new());
        home.write("token", "saved\r\n");
        assert_right(embed(&hub, &home).envs(variables.iter().copied()));
        let mut sent: Vec<_> =
            hub.requests().into_iter().map(|x| (x.is_storage, x.token)).collect();
        sent.dedup();
        sent
    };
    assert_eq!(tokens(&[]), [(false, Some("saved".into())), (true, None)]);
    assert_eq!(tokens(&[("HF_TOKEN", "given")]), [(false, Some("given".into())), (true, None)]);
    assert_eq!(tokens(&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]), [(false, None), (true, None)]);

    let strict = Hub::new(|request, answer| {
        if request.token.is_some() {
            *answer = Answer::empty("401 Unauthorized");
        }
    });
    assert_right(embed(&strict, &Folder::new()).env("HF_TOKEN", "expired"));
}

#[test]
fn two_commands_at_once_fetch_the_weights_once() {
    let (hub, home) = (Hub::sound(), Folder::new());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_right(&mut embed(&hub, &home)));
        }
    });
    assert_eq!(hub.transfers(), [0]);
}
