//! Export: can I take it, and can I trust it?

use axum::{extract::Path, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result, Time,
    exports::{Content, Delivery, Download, Export, ExportId, Link, State},
};
use restante_islands::{CopyButton, Live};

use super::exports::state_pill;
use crate::{
    ui::{Ago, Confirm, Figure, Form, Hidden, Message, Pill, Reason, words},
    web::{
        download, site,
        visit::{Done, Visit, answer},
    },
};

pub async fn page(visit: &Visit, Path(id): Path<ExportId>) -> Result<Response> {
    show(visit, id, None).await
}

/// Answers a post directly, because a link's secret is never stored, not even in a session.
pub async fn with_new_link(visit: &Visit, Path(id): Path<ExportId>) -> Result<Response> {
    show(visit, id, Some(visit.engine.exports.make_link(&visit.actor, id).await?)).await
}

async fn show(visit: &Visit, id: ExportId, link: Option<Link>) -> Result<Response> {
    let export = visit.engine.exports.get(&visit.actor, id).await?;
    visit.page(format!("Export {id}"), move || content(&export, link)).await
}

fn content(export: &Export, link: Option<Link>) -> AnyView {
    let is_building = matches!(export.state, State::Pending | State::Running);
    let stage = if is_building { "building".into() } else { format!("{} {}", export.state, export.is_overdue()) };
    let live = (link.is_none() && (is_building || export.state == State::Ready))
        .then(|| view! { <Live stage millis=if is_building { 400 } else { 2000 } /> });
    let link = link.map(|link| (download::link_url(&link), link.expires_at)).map(|(url, time)| view! {
        <div class="card stack tight" role="status">
            <h2>"Anyone with this link can download the package. It is shown only now, and expires " <Ago time /></h2>
            <div class="row"><code class="secret grow">{url.clone()}</code> <CopyButton text=url /></div>
        </div>
    });
    let advice = (export.state == State::Failed)
        .then_some(" Nothing was kept. Request it again, and if it fails the same way, pass this message to an admin.");
    let trouble = export.error.as_ref().map(|error| {
        let advice = advice.filter(|_| export.end_reason.is_none());
        view! { <p class="notice bad" role="alert"><Message text=words::sentence(error) /> {advice}</p> }
    });
    let sha256 = export.sha256.clone().map(|sha256| view! {
        <div class="card row"><div class="grow"><h2>"SHA-256"</h2> <code class="secret" id="sha256">{sha256.clone()}</code></div> <CopyButton text=sha256 /></div>
    });
    let asked =
        export.requests.first().map(|request| format!(" · asked for by {} · “{}”", request.requester, request.reason));
    view! {
        <div class="row wrap"><h1>{export.title.clone()}</h1> <span id="state" data-live>{state_pill(export)}</span> {actions(export)}</div>
        <p class="soft">{export.subject.clone()} {asked}</p>
        {link} {trouble}
        <div class="split">
            <div class="stack">
                <div class="figures" id="figures" data-live>{figures(export)}</div>
                {sha256}
                {contents(export)}
                <div id="downloads" data-live>{downloads(export)}</div>
            </div>
            <div class="card stack tight">
                <div class="row heading"><h2>"Record"</h2> <a class="end accent" href=site::href(&format!("/exports/{}/receipt", export.id))>"Receipt"</a></div>
                <ol class="steps" id="record" data-live>{record(export)}</ol>
            </div>
        </div>
        {live}
    }
    .into_any()
}

fn actions(export: &Export) -> Option<AnyView> {
    let (id, here) = (export.id, format!("/exports/{}", export.id));
    let button =
        |action, words: String| view! { <Form action><Hidden name="id" value=id /> <button>{words}</button></Form> };
    let buttons = match export.state {
        _ if !export.is_yours => return None,
        State::Pending | State::Running => button("cancel_export", "Cancel".into()).into_any(),
        State::Ready if !export.is_overdue() => view! {
            <Confirm id="delete" label="Delete now…" action="delete_export">
                <p>"The file is destroyed and its links stop working. This record stays."</p>
                <Hidden name="id" value=id />
                <Reason required=true />
                <button class="primary danger">"Delete the package"</button>
            </Confirm>
            {(export.live_links > 0).then(|| button("revoke_links", format!("Revoke {}", words::count(export.live_links, "link"))))}
            <form method="post" action=site::href(&format!("{here}/link"))><button>"Make a link"</button></form>
            <a class="button primary" href=site::href(&format!("{here}/download"))>{format!("Download, {}", words::bytes(export.size.unwrap_or(0)))}</a>
        }
        .into_any(),
        _ => {
            let params = export.params.0.iter().map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)));
            view! { <a class="button" href=super::request::href(&export.recipe, params)>"Request again…"</a> }.into_any()
        }
    };
    Some(view! { <div class="end row wrap">{buttons}</div> }.into_any())
}

fn figures(export: &Export) -> AnyView {
    let (Some(size), Some(ready_at), Some(expires_at)) = (export.size, export.ready_at, export.expires_at) else {
        let progress = &export.progress;
        let phase = match (export.state, progress.phase.as_deref()) {
            (State::Pending, _) => "Queued",
            (_, Some("reading")) => "Reading",
            (_, Some(_)) => "Writing",
            (_, None) => "Stopped",
        };
        return view! {
            <Figure name="Phase" value=phase />
            <Figure name="Rows read" value=words::number(progress.rows) />
            <Figure name="Files fetched" value=words::number(progress.files) />
            <Figure name="Written" value=words::bytes(progress.bytes) />
        }
        .into_any();
    };
    let (name, value) = match export.ended_at {
        Some(time) => ("Destroyed", words::relative(time)),
        None => ("Deleted in", words::span((expires_at - chrono::Utc::now()).num_seconds(), 2)),
    };
    view! {
        <Figure name="Size" value=words::bytes(size) />
        <Figure name="Built in" value=words::millis((ready_at - export.started_at.unwrap_or(export.requested_at)).num_milliseconds()) />
        <Figure name value />
    }
    .into_any()
}

pub fn amount(content: &Content) -> String {
    words::count(content.count, if content.path.ends_with('/') { "file" } else { "row" })
}

fn contents(export: &Export) -> Option<AnyView> {
    let contents = &export.contents;
    let row = |content: &Content| {
        view! {
            <tr><td class="wide mono"><div>{content.path.clone()}</div></td> <td class="num">{amount(content)}</td> <td class="num soft">{words::bytes(content.bytes)}</td></tr>
        }
    };
    let missing = (contents.missing_count > 0).then(|| view! {
        <div class="bar last">
            <b class="warn">{format!("{} could not be found, and the package lists them:", words::count(contents.missing_count, "file"))}</b>
            <ul class="mono">{contents.missing.iter().map(|name| view! { <li>{name.clone()}</li> }).collect_view()}</ul>
        </div>
    });
    (!contents.items.is_empty()).then(|| {
        view! {
            <div class="card flush">
                <table>
                    <thead><tr><th>"Contents"</th> <td></td> <th class="num">"Size"</th></tr></thead>
                    <tbody>{contents.items.iter().map(row).collect_view()}</tbody>
                </table>
                {missing}
            </div>
        }
        .into_any()
    })
}

pub fn downloader(download: &Download) -> String {
    let from = download.address.as_ref().map(|address| format!(", from {address}")).unwrap_or_default();
    format!("{}{}{from}", if download.by_link { "Link made by " } else { "" }, download.actor)
}

fn downloads(export: &Export) -> Option<AnyView> {
    let row = |download: &Download| {
        view! {
            <tr>
                <td class="wide"><div>{downloader(download)}</div></td>
                <td><Pill word=if download.sent == download.asked { "complete" } else { "interrupted" } /></td>
                <td class="extra">{format!("{} to {}", words::bytes(download.first_byte), words::bytes(download.first_byte + download.sent))}</td>
                <td class="extra soft"><Ago time=download.started_at /></td>
            </tr>
        }
    };
    (!export.downloads.is_empty()).then(|| view! {
        <div class="card flush">
            <table>
                <thead><tr><th>"Downloads"</th> <td></td> <th class="extra">"Bytes"</th> <th class="extra">"When"</th></tr></thead>
                <tbody>{export.downloads.iter().rev().take(50).map(row).collect_view()}</tbody>
            </table>
        </div>
    }.into_any())
}

/// What happened to the export, in order: a colour, a title, a time and a detail.
pub fn events(export: &Export) -> Vec<(&'static str, &'static str, Time, String)> {
    let requests = export.requests.iter().map(|request| {
        Some(("passed", "Requested", request.at, format!("{}: “{}”", request.requester, request.reason)))
    });
    let held = export.snapshot_ms.map(|millis| format!("held for {}", words::millis(millis))).unwrap_or_default();
    let end = match (export.state, export.ended_at) {
        (State::Failed, Some(time)) => Some(("failed", "Failed", time, String::new())),
        (_, Some(time)) => {
            Some(("passed", "Destroyed, and seen to be gone", time, export.end_reason.clone().unwrap_or_default()))
        }
        (_, None) => {
            export.expires_at.map(|time| ("next", "Expires", time, "the file is deleted, this record stays".into()))
        }
    };
    let rest = [
        export.snapshot_at.map(|time| ("passed", "Snapshot taken", time, held)),
        export.ready_at.map(|time| ("passed", "Ready", time, String::new())),
        export.delivered_at.map(|time| {
            (
                "passed",
                if export.delivery == Delivery::InFull { "Delivered in full" } else { "Delivered in part" },
                time,
                String::new(),
            )
        }),
        end,
    ];
    requests.chain(rest).flatten().collect()
}

fn record(export: &Export) -> AnyView {
    let step = |(tone, title, time, detail): (&'static str, &'static str, Time, String)| {
        view! {
            <li class=tone><b>{title}</b> <div class="soft">{words::instant(time)} {(!detail.is_empty()).then(|| format!(" · {detail}"))}</div></li>
        }
    };
    events(export).into_iter().map(step).collect_view().into_any()
}

fn at_export(id: ExportId) -> Done {
    Done::at(site::href(&format!("/exports/{id}")))
}

#[server(prefix = "/actions", endpoint = "cancel_export")]
async fn cancel_export(id: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        Ok(at_export(visit.engine.exports.cancel(&visit.actor, ExportId(super::id(&id)?)).await?.id))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "delete_export")]
async fn delete_export(id: String, #[server(default)] reason: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        Ok(at_export(visit.engine.exports.delete(&visit.actor, ExportId(super::id(&id)?), Some(&reason)).await?.id))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "revoke_links")]
async fn revoke_links(id: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let id = ExportId(super::id(&id)?);
        let revoked = visit.engine.exports.revoke_links(&visit.actor, id).await?;
        Ok(at_export(id).saying(format!("Revoked {}.", words::count(revoked, "link"))))
    })
    .await
}
