//! Sends packages, whole or by range (RFC 9110), and entries' original bytes.

use axum::{
    body::Body,
    extract::Path,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use restante_engine::{
    Result,
    entries::{EntryId, detail},
    exports::{ExportId, Link, Package, Wanted},
};

use super::{guard::Caller, routes::Routes, visit::Visit};

pub fn routes() -> Routes {
    Routes::default().get("/download/{secret}", by_link).get("/exports/{id}/download", by_session)
}

pub fn link_url(link: &Link) -> String {
    super::site::url(&format!("/download/{}", link.secret.expose()))
}

async fn by_link(visit: Visit, Path(secret): Path<String>, method: Method, headers: HeaderMap) -> Response {
    let send = async {
        send(&visit, visit.engine.exports.package_by_link(&secret.into(), visit.actor.address).await?, method, &headers)
            .await
    };
    visit.or_explain(send).await
}

async fn by_session(visit: Visit, Path(id): Path<ExportId>, method: Method, headers: HeaderMap) -> Response {
    visit
        .or_explain(async {
            send(&visit, visit.engine.exports.package(&visit.actor, id).await?, method, &headers).await
        })
        .await
}

async fn send(caller: &Caller, package: Package, method: Method, request: &HeaderMap) -> Result<Response> {
    let (size, etag) = (package.size, format!("\"{}\"", package.sha256));
    let text = |name| request.get(name).and_then(|value: &header::HeaderValue| value.to_str().ok());
    let headers = [
        ("content-type", "application/zip".into()),
        ("content-disposition", format!("attachment; filename=\"{}\"", package.file_name)),
        ("accept-ranges", "bytes".into()),
        ("etag", etag.clone()),
        (
            "repr-digest",
            format!("sha-256=:{}:", BASE64_STANDARD.encode(hex::decode(&package.sha256).unwrap_or_default())),
        ),
        ("cache-control", "private, no-store, no-transform".into()),
        ("x-accel-buffering", "no".into()),
    ];
    let lists_etag = |list: &str| list.split(',').any(|listed| listed.trim() == "*" || listed.trim() == etag);
    if text(header::IF_MATCH).is_some_and(|list| !lists_etag(list)) {
        return Ok(StatusCode::PRECONDITION_FAILED.into_response());
    }
    if text(header::IF_NONE_MATCH).is_some_and(|list| lists_etag(&list.replace("W/", ""))) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    if method == Method::HEAD {
        return Ok((headers, [(header::CONTENT_LENGTH, size)]).into_response());
    }
    let range = text(header::RANGE).filter(|_| text(header::IF_RANGE).is_none_or(|validator| validator == etag));
    let (status, content_range, range) = match range.map_or(Wanted::Whole, |range| Wanted::of(range, size)) {
        Wanted::Whole => (StatusCode::OK, None, 0..size),
        Wanted::Part(range) => (
            StatusCode::PARTIAL_CONTENT,
            Some([(header::CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1))]),
            range,
        ),
        Wanted::Unsatisfiable => {
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response());
        }
    };
    let length = [(header::CONTENT_LENGTH, range.end - range.start)];
    Ok((
        status,
        headers,
        content_range,
        length,
        Body::from_stream(caller.engine.exports.download(package, range).await?),
    )
        .into_response())
}

/// An entry's original bytes, as a download that no browser renders. A tombstone has no content.
pub async fn entry_body(caller: &Caller, id: EntryId) -> Result<Response> {
    let detail::Body { bytes, content_type } = detail::body(&caller.engine.db, &caller.actor, id).await?;
    let extension = if content_type.is_some_and(|kind| kind.contains("json")) { "json" } else { "bin" };
    let disposition = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"entry-{id}.{extension}\""))];
    Ok(bytes.map_or(StatusCode::NO_CONTENT.into_response(), |bytes| (disposition, bytes).into_response()))
}
