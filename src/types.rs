//! The small types that every module speaks in: ids, names of states, times, secrets and pages of a list.

use std::{fmt, time::Duration};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub type Time = chrono::DateTime<chrono::Utc>;

/// Declares an id: a `bigint` in PostgreSQL, and a string in JSON, where a number is taken too.
macro_rules! id_type {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type, utoipa::ToSchema)]
        #[sqlx(transparent)]
        #[schema(value_type = String)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                deserializer.deserialize_any($crate::types::IdVisitor).map(Self)
            }
        }
    };
}

/// Declares an enum that is the same word in PostgreSQL, JSON and messages, and is read in any letter case.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, sqlx::Type, utoipa::ToSchema)]
        $(#[$meta])*
        #[sqlx(type_name = "text")]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] #[sqlx(rename = $word)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                Self::ALL.iter().copied().find(|word| word.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
                    $crate::Error::Invalid(format!("`{text}` is not one of {}", [$($word),+].join(", ")))
                })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) struct IdVisitor;

impl serde::de::Visitor<'_> for IdVisitor {
    type Value = i64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an id, such as \"41\"")
    }

    fn visit_u64<E: serde::de::Error>(self, id: u64) -> Result<i64, E> {
        self.visit_str(&id.to_string())
    }

    fn visit_str<E: serde::de::Error>(self, id: &str) -> Result<i64, E> {
        id.trim().parse().map_err(|_| E::invalid_value(serde::de::Unexpected::Str(id), &self))
    }
}

/// A length of time, written like `90s`, `15m` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String)]
pub struct Span(pub Duration);

impl Span {
    /// Keeps any sum of a time and a span within what PostgreSQL and chrono can hold.
    const LONGEST: Self = Self::days(36_525);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// To the millisecond, because PostgreSQL refuses an interval with nanoseconds.
    pub(crate) fn whole(self) -> Duration {
        Duration::from_millis(self.0.as_millis() as u64)
    }

    pub const fn days(days: u64) -> Self {
        Self::seconds(days * 86_400)
    }
}

impl std::str::FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(Error::Invalid(format!("`{text}` could be minutes or months; write `m` or `months`")));
        }
        match humantime::parse_duration(&text.trim().to_lowercase()).map(Self) {
            Ok(span) if span <= Self::LONGEST => Ok(span),
            Ok(_) => Err(Error::Invalid(format!("`{text}` is longer than 100 years"))),
            Err(_) => Err(Error::Invalid(format!("`{text}` is not a duration, such as 90s, 15m or 7d"))),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)
            .map_err(|_| D::Error::custom("a duration has a unit and quotes, as in \"90s\""))?;
        text.parse().map_err(D::Error::custom)
    }
}

/// Text that must not reach a log: it has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Secret(String);

impl Secret {
    /// 256 random bits after `prefix`, safe in a URL.
    pub fn random(prefix: &str) -> Self {
        Self(format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What is stored in place of a random secret.
    pub(crate) fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Which page of a list to read. Lists go from the newest to the oldest.
#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000; 50 if absent.
    pub limit: Option<u64>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<i64>,
}

impl Paging {
    pub(crate) fn limit(self) -> Result<u64> {
        match self.limit.unwrap_or(50) {
            limit @ 1..=1000 => Ok(limit),
            limit => Err(Error::Invalid(format!("limit is {limit}, but must be from 1 to 1,000"))),
        }
    }

    /// Every id on the page is below this.
    pub(crate) fn before(self) -> i64 {
        self.cursor.unwrap_or(i64::MAX)
    }
}

/// One page of a list.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Listing<T> {
    pub items: Vec<T>,
    /// The cursor of the next page, if there may be one.
    pub next: Option<String>,
}

impl<T> Listing<T> {
    /// Makes a page from up to `limit + 1` items.
    pub(crate) fn cut(mut items: Vec<T>, limit: u64, id: impl Fn(&T) -> i64) -> Self {
        let more = items.len() as u64 > limit;
        items.truncate(limit as usize);
        let next = items.last().filter(|_| more).map(|last| id(last).to_string());
        Self { items, next }
    }
}

impl<T> From<Vec<T>> for Listing<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}
