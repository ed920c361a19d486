//! Which bytes of a package a `Range` header asks for (RFC 9110).

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub enum Wanted {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

impl Wanted {
    /// A header that is malformed, or asks for several ranges, is ignored, as the RFC allows.
    pub fn of(range: &str, size: u64) -> Self {
        let number = |digits: &str| {
            (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
                .then(|| digits.parse().unwrap_or(u64::MAX))
        };
        let bounds = range
            .split_once('=')
            .filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))
            .and_then(|(_, range)| range.trim().split_once('-'));
        let range = match bounds.map(|(first, last)| (first, number(first), last, number(last))) {
            Some(("", _, _, Some(suffix))) => size.saturating_sub(suffix)..size,
            Some((_, Some(first), "", _)) => first..size,
            Some((_, Some(first), _, Some(last))) if first <= last => first..size.min(last.saturating_add(1)),
            _ => return Self::Whole,
        };
        if range.is_empty() { Self::Unsatisfiable } else { Self::Part(range) }
    }
}
