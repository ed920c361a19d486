//! An event's headers: an ordered list, in which a name may repeat and a value may be binary or null.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

const MASK: &str = "[masked]";

/// A name that holds one of these carries a credential.
const CREDENTIAL_WORDS: &[&str] = &[
    "authorization",
    "cookie",
    "apikey",
    "token",
    "secret",
    "password",
    "passwd",
    "credential",
    "accesskey",
    "privatekey",
    "jwt",
    "sessionid",
    "subscriptionkey",
    // Undecodable properties, which may hold any header.
    "amqpproperties",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub name: String,
    #[serde(default)]
    pub value: Option<String>,
    /// In place of `value`, for bytes that are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_base64: Option<String>,
}

impl Header {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: Some(value.into()), value_base64: None }
    }

    pub fn of_bytes(name: &str, value: Option<&[u8]>) -> Self {
        match value.map(str::from_utf8) {
            Some(Ok(text)) => Self::new(name, text),
            _ => {
                Self { name: name.into(), value: None, value_base64: value.map(|bytes| BASE64_STANDARD.encode(bytes)) }
            }
        }
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        let binary = self.value_base64.as_ref().and_then(|value| BASE64_STANDARD.decode(value).ok());
        binary.or_else(|| self.value.clone().map(String::into_bytes))
    }

    pub fn is_credential(&self) -> bool {
        let name = self.name.to_ascii_lowercase();
        let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
        CREDENTIAL_WORDS.iter().any(|word| letters.contains(word))
            || name.split(['-', '_', '.']).any(|part| matches!(part, "auth" | "authentication"))
    }

    /// The header as pages, the API and packages show it.
    pub fn masked(self) -> Self {
        if self.is_credential() { Self::new(&self.name, MASK) } else { self }
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.is_credential() && self.value.as_deref() == Some(MASK)
    }

    pub(crate) fn decode(stored: Option<&str>) -> crate::Result<Vec<Self>> {
        Ok(stored.map(serde_json::from_str).transpose()?.unwrap_or_default())
    }
}
