//! Sources: where do retries go?

use axum::response::Response;
use leptos::prelude::*;
use restante_engine::{
    Error, Result,
    actor::Permission,
    bridges::BridgeState,
    destinations::Kind,
    entries::Status,
    filter::{Field, Filter, Term},
    sources::{self, Policy, Source},
};

use crate::{
    ui::{self, Ago, Confirm, Empty, Fact, Form, Hidden, Pill, Reason, entries_href, scroller, words},
    web::{
        site,
        visit::{Done, Visit, answer},
    },
};

pub async fn page(visit: &Visit) -> Result<Response> {
    let sources = sources::list(&visit.engine.db, &visit.actor).await?;
    let (settings, bridges) = (&visit.engine.config.bridges, visit.engine.bridge_states(&visit.actor).await?);
    let with_bridges = |source: Source| {
        let own = bridges.iter().filter(|bridge| settings[&bridge.name].feeds(&source.name)).cloned().collect();
        (source, own)
    };
    let sources: Vec<_> = sources.into_iter().map(with_bridges).collect();
    let content = || {
        let empty = sources.is_empty().then(|| view! { <div class="card"><FirstEntry /></div> });
        view! { <h1>"Sources"</h1> {empty} <div class="cards">{sources.into_iter().map(card).collect_view()}</div> }
            .into_any()
    };
    visit.page("Sources", content).await
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn curl(source: &str) -> String {
    let report =
        format!(r#"{{"source": {}, "payload": {{"order_id": 7}}, "error": "pricing timed out"}}"#, json_string(source));
    format!(
        "TOKEN=$(restante token create my-service --role producer)\ncurl {} -H \"Authorization: Bearer $TOKEN\" \\\n  -d '{}'",
        site::url("/api/v1/entries"),
        report.replace('\'', r"'\''")
    )
}

#[component]
pub fn FirstEntry() -> impl IntoView {
    view! { <Empty title="Nothing here yet">"A source appears with its first failed event. Send one:" {scroller(curl("orders"))}</Empty> }.into_any()
}

#[component]
pub fn NoDestination(source: String) -> impl IntoView {
    let block = format!(
        "[sources.{}.destination]\nkind = \"http\"\nurl = \"https://example.com/events\"\nsecret = \"${{WEBHOOK_SECRET}}\"  # whsec_…",
        json_string(&source).replace("${", "$\\u007B")
    );
    view! {
        <div class="stack tight">
            <p>"Retries need a destination. Add this to " <code>"restante.toml"</code> ", then restart the server or send it SIGHUP."</p>
            {scroller(block)}
        </div>
    }
    .into_any()
}

fn policy_words(Policy { retry, concurrency, rate, .. }: Policy, kind: Option<Kind>) -> (String, String) {
    let retries = match retry.max_attempts {
        0 => "By hand only".into(),
        most => format!("Up to {most}, waiting from {} to {}", retry.base, retry.cap),
    };
    let at_once = if kind == Some(Kind::Pull) && concurrency >= 100_000 {
        "As workers claim".into()
    } else {
        format!("{} at once", words::number(concurrency))
    };
    (retries, format!("{at_once}{}", rate.map(|rate| format!(", at most {rate} a second")).unwrap_or_default()))
}

fn pause(source: String) -> AnyView {
    let id = format!("pause-{}", hex::encode(&source));
    view! {
        <Confirm id label="Pause…" action="pause_source">
            <h2 class="title">{format!("Pause {source}")}</h2>
            <p>"Nothing is sent to its destination until it is resumed. New failures are still kept."</p>
            <Hidden name="source" value=source.clone() /> <Hidden name="paused" value=true />
            <Reason />
            <button class="primary">"Pause"</button>
        </Confirm>
    }
    .into_any()
}

fn card((source, bridges): (Source, Vec<BridgeState>)) -> AnyView {
    let Source { name, destination, paused, .. } = source;
    let health = match (destination, paused, source.down_since, source.answered_at) {
        (None, ..) => "no destination",
        (_, true, ..) => "paused",
        _ if bridges.iter().any(|bridge| bridge.error.is_some()) => "down",
        (_, _, Some(_), _) => "down",
        (_, _, _, Some(_)) => "reachable",
        _ => "not used yet",
    };
    let of_source = Filter::from(Term::is(Field::Source, &name));
    let under_way = if destination.is_some_and(Kind::is_broker) { Status::Resent } else { Status::Retrying };
    let backlog = [Status::Dead, Status::Waiting, under_way, Status::Resolved].map(|status| view! {
        <a href=entries_href(of_source.and(Term::is(Field::Status, status)))>
            <strong>{words::number(source.entries.get(&status).unwrap_or(&0))}</strong> <span class="soft">{status.as_str()}</span>
        </a>
    });
    let target = match (destination, source.target.unwrap_or_default()) {
        (Some(Kind::Sql), database) => format!("SQL in {database}"),
        (Some(Kind::Pull), _) => "pull workers".into(),
        (Some(Kind::Rabbitmq), host) => format!("RabbitMQ at {host}"),
        (Some(Kind::Kafka), brokers) => format!("Kafka at {brokers}"),
        (_, origin) => origin,
    };
    let details = match source.policy.map(|policy| policy_words(policy, destination)) {
        None => view! { <NoDestination source=name.clone() /> }.into_any(),
        Some((retries, pace)) => view! {
            <dl class="facts">
                {bridges.into_iter().map(|BridgeState { name, error, .. }| view! {
                    <Fact name="Bridge">{name} {error.map(|error| view! { <div class="bad">{error}</div> })}</Fact>
                }).collect_view()}
                <Fact name="Destination"><code>{target}</code></Fact>
                <Fact name="Attempts">{retries}</Fact>
                <Fact name="Pace">{pace}</Fact>
                {source.answered_at.map(|time| view! { <Fact name="Last answered"><Ago time /></Fact> })}
                {source.down_since.map(|time| view! { <Fact name="Went down"><Ago time /> <div class="bad">{source.trouble}</div></Fact> })}
                {source.probe_at.map(|time| view! { <Fact name="Next probe"><Ago time /></Fact> })}
            </dl>
        }
        .into_any(),
    };
    let control = |action, words: &'static str| {
        let name = name.clone();
        view! { <Form action><Hidden name="source" value=name /> <Hidden name="paused" value=!paused /> <button>{words}</button></Form> }
    };
    let controls = (destination.is_some() && ui::may(Permission::Operate)).then(|| {
        view! {
            <div class="end row">
                {(destination == Some(Kind::Http)).then(|| control("test_source", "Send a test"))}
                {if paused { control("pause_source", "Resume").into_any() } else { pause(name.clone()) }}
            </div>
        }
    });
    let sql = format!(
        "select restante.dead_letter(source => '{}',\n  payload => '{{\"order_id\": 7}}', error => 'pricing timed out');",
        name.replace('\'', "''")
    );
    view! {
        <section class="card stack">
            <div class="row wrap controls"><h2 class="title">{name.clone()}</h2> <Pill word=health /> {controls}</div>
            <div class="backlog">{backlog}</div>
            {details}
            <details><summary class="soft">"Report to this source with curl or SQL"</summary> <div class="stack tight">{scroller(curl(&name))} {scroller(sql)}</div></details>
        </section>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "pause_source")]
async fn pause_source(source: String, paused: bool, #[server(default)] reason: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        sources::set_paused(&visit.engine.db, &visit.actor, &source, paused, Some(&reason)).await.map(|()| Done::here())
    })
    .await
}

#[server(prefix = "/actions", endpoint = "test_source")]
async fn test_source(source: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let result = visit.engine.test_delivery(&visit.actor, &source).await?;
        if !result.delivered {
            return Err(Error::Unavailable(format!("the test to {source} failed: {}", result.reply)));
        }
        Ok(Done::here().saying(format!("The test reached {source}: {}", result.reply)))
    })
    .await
}
