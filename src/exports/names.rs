//! Gives each file in a package a name that is safe on every system and unlike every other.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use unicode_normalization::UnicodeNormalization;

use crate::text;

const LONGEST_PART: usize = 120;
const DEEPEST: usize = 8;
const DEVICES: &[&str] = &["con", "prn", "aux", "nul", "conin$", "conout$"];

/// The names given out so far, compared as a case-insensitive file system would.
#[derive(Default)]
pub struct Names {
    /// Each file, with the last number that one of its twins got.
    files: HashMap<u64, u32>,
    /// Each folder as it was first spelt, by its folded path.
    folders: HashMap<u64, String>,
    numbered: HashSet<u64>,
}

impl Names {
    /// A relative path for a file that would like to be called `wanted`.
    pub fn assign(&mut self, wanted: &str) -> String {
        let mut parts: Vec<_> =
            wanted.split(['/', '\\']).filter(|part| !matches!(part.trim(), "" | "." | "..")).map(clean).collect();
        let file = parts.pop().unwrap_or_else(|| "file".into());
        let mut path = String::new();
        for folder in parts.into_iter().take(DEEPEST) {
            path += &folder;
            while self.is_file(&key(&path)) {
                path += "_";
            }
            path = self.folders.entry(key(&path)).or_insert(path).clone() + "/";
        }
        let mut name = format!("{path}{file}");
        let first = key(&name);
        if !self.is_file(&first) && !self.folders.contains_key(&first) {
            self.files.insert(first, 1);
            return name;
        }
        let (stem, extension) = split_extension(&file);
        loop {
            let number = self.files.entry(first).or_insert(1);
            *number += 1;
            name = format!("{path}{stem} ({number}){extension}");
            let folded = key(&name);
            if !self.is_file(&folded) && !self.folders.contains_key(&folded) {
                self.numbered.insert(folded);
                return name;
            }
        }
    }

    fn is_file(&self, folded: &u64) -> bool {
        self.files.contains_key(folded) && !self.folders.contains_key(folded) || self.numbered.contains(folded)
    }
}

/// A hash stands for a name, to save memory. A collision among files only numbers one that did not need it.
fn key(path: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(fold(path))
}

fn fold(path: &str) -> String {
    path.to_uppercase().to_lowercase().nfc().collect()
}

fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').filter(|dot| *dot > 0 && name.len() - dot <= 10).unwrap_or(name.len()))
}

/// One part of a path. `%` goes too, because BagIt validators disagree on how it is escaped.
fn clean(part: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || "<>:\"|?*%\u{2028}\u{2029}\u{202A}\u{202B}\u{202D}\u{202E}".contains(c);
    let part: String = part.trim().nfc().map(|c| if is_unsafe(c) { '_' } else { c }).collect();
    let (stem, extension) = split_extension(&part);
    let mut part = format!("{}{extension}", text::start(stem, LONGEST_PART).trim_end());
    if part.ends_with('.') {
        part.pop();
        part.push('_');
    }
    let base = part.split('.').next().unwrap_or_default().trim_end().to_lowercase();
    let is_port = ["com", "lpt"]
        .iter()
        .any(|port| base.strip_prefix(port).is_some_and(|n| n.chars().count() == 1 && n.starts_with(char::is_numeric)));
    if is_port || DEVICES.contains(&base.as_str()) { format!("_{part}") } else { part }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_name_clashes_with_another_or_leaves_the_package(wanted in vec(r"(a|A|a \(2\)|\.|\.\.|/|\\|con|é|e\x{301}|:| |_){0,5}", 0..40)) {
            let mut names = Names::default();
            let given: Vec<_> = wanted.iter().map(|name| fold(&names.assign(name))).collect();
            for (index, name) in given.iter().enumerate() {
                for part in name.split('/') {
                    prop_assert!(!part.is_empty() && !part.ends_with(['.', ' ']) && !part.contains([':', '\\']) && part != "con");
                }
                let as_folder = format!("{name}/");
                prop_assert!(!given[..index].contains(name) && !given.iter().any(|other| other.starts_with(&as_folder)));
            }
        }
    }
}
