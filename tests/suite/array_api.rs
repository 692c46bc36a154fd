//! That docs/array-api.md maps the whole standard, and only to what exists.

use std::collections::BTreeSet;

const PAGE: &str = include_str!("../../docs/array-api.md");
const STANDARD: &str = include_str!("../data/array_api.txt");
/// `scripts/test api` holds this to the crate.
const API: &str = include_str!("../../crates/situ/api.txt");

/// Each row's name in the standard, and its names in Situ.
fn rows() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    PAGE.lines().filter(|line| line.starts_with("| `")).map(|line| {
        let mut cells = line.split('|').skip(1);
        let mut names = || cells.next().unwrap().split('`').skip(1).step_by(2).collect::<Vec<_>>();
        (names()[0], names())
    })
}

/// The paths of Situ's public functions and methods, without `situ::`.
fn public_functions() -> BTreeSet<String> {
    let (mut item, mut found) = ("", BTreeSet::new());
    for line in API.lines() {
        item = line.strip_prefix("# situ::").unwrap_or(item);
        let signature =
            ["pub fn ", "pub const fn "].iter().find_map(|x| line.trim().strip_prefix(x));
        if let Some(name) = signature.and_then(|rest| rest.split(['(', '<']).next()) {
            found.insert(if line.starts_with(' ') {
                format!("{item}::{name}")
            } else {
                item.into()
            });
        }
    }
    found
}

#[test]
fn the_page_has_one_row_for_each_of_the_170_functions() {
    let standard: Vec<_> = STANDARD.lines().skip(1).flat_map(str::split_whitespace).collect();
    assert_eq!(BTreeSet::from_iter(&standard).len(), 170);
    assert_eq!(rows().map(|row| row.0).collect::<Vec<_>>(), standard);
}

#[test]
fn every_function_maps_to_public_ones() {
    let public = public_functions();
    let is_mapped = |ours: &[&str]| !ours.is_empty() && ours.iter().all(|x| public.contains(*x));
    let unmapped: Vec<_> = rows().filter(|row| !is_mapped(&row.1)).collect();
    assert!(unmapped.is_empty(), "not in api.txt: {unmapped:?}");
}
