//! The files embedded in the binary. Their URLs hold a hash of their contents, so browsers keep them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

const STYLE: &str = concat!(
    include_str!("../../../style/base.css"),
    include_str!("../../../style/components.css"),
    include_str!("../../../style/pages.css"),
);

const FILES: &[(&str, &str, &[u8])] = &[
    ("restante.css", "text/css; charset=utf-8", STYLE.as_bytes()),
    ("icon.svg", "image/svg+xml", include_bytes!("../../../public/icon.svg")),
    ("restante.js", "text/javascript", include_bytes!(concat!(env!("OUT_DIR"), "/restante.js"))),
    ("restante_bg.wasm", "application/wasm", include_bytes!(concat!(env!("OUT_DIR"), "/restante_bg.wasm"))),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&FILES.iter().fold(Sha256::new(), |hash, file| hash.chain_update(file.2)).finalize()[..6])
});

/// Relative to the site's base.
pub fn directory() -> String {
    format!("assets/{}", *VERSION)
}

pub fn href(name: &str) -> String {
    super::site::href(&format!("/{}/{name}", directory()))
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    match FILES.iter().find(|file| file.0 == name && version == *VERSION) {
        Some((_, content_type, bytes)) => (
            [(header::CONTENT_TYPE, *content_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")],
            *bytes,
        )
            .into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
