//! The part of Settings that says whether the system is well, and the word on the replica that other pages show.

use leptos::prelude::*;
use restante_engine::{
    Error,
    alerts::NotifierHealth,
    bridges::BridgeState,
    db::ReplicaState,
    duties::DutyHealth,
    exports::ScheduleState,
    health::{Health, StoreHealth},
};

use crate::{
    ui::{Ago, Fact, Form, Hidden, Pill, words},
    web::{
        site,
        visit::{Done, Visit, answer},
    },
};

/// A replica that is behind by fewer seconds than this is not worth a word.
const NOTABLE_LAG: i64 = 3;

pub fn replica_notice(visit: &Visit) -> impl FnOnce() -> AnyView + use<> {
    let text = visit.engine.replica.as_ref().and_then(|replica| match replica.state() {
        ReplicaState { error: Some(_), .. } => {
            Some("The replica cannot be read, so this page comes from the primary.".into())
        }
        ReplicaState { lag_seconds: Some(lag @ NOTABLE_LAG..), is_in_use: true, .. } => Some(format!(
            "The replica is {} behind. Lists and charts may lack others' latest changes, but never your own.",
            words::span(lag, 2)
        )),
        ReplicaState { lag_seconds: Some(lag), is_in_use: false, .. } => {
            Some(format!("The replica is {} behind, so this page comes from the primary.", words::span(lag, 2)))
        }
        _ => None,
    });
    move || text.map(|text: String| view! { <p class="notice warn">{text}</p> }).into_any()
}

pub fn cards(health: Health) -> AnyView {
    let Health { is_listening, postgres, partitions, indexed_partitions, inbox, .. } = health;
    let database = view! {
        <Fact name="PostgreSQL">{postgres.split(' ').next().map(String::from)}</Fact>
        <Fact name="Wake-ups"><Pill word=if is_listening { "listening" } else { "polling" } /></Fact>
        <Fact name="Partitions">{format!("{partitions}, of which {indexed_partitions} indexed")}</Fact>
        <Fact name="In the inbox">{words::number(inbox)}</Fact>
        <Fact name="Replica">{health.replica.map_or("none".into_any(), replica)}</Fact>
    };
    [
        card("Database", vec![database.into_any()]),
        card("Bridges", health.bridges.into_iter().map(bridge).collect()),
        card("Stores", health.stores.into_iter().map(store).collect()),
        card("Notifiers", health.notifiers.into_iter().map(notifier).collect()),
        card("Scheduled exports", health.schedules.into_iter().map(schedule).collect()),
        card("Duties, and when each last passed", health.duties.into_iter().map(duty).collect()),
    ]
    .into_any()
}

fn card(title: &'static str, facts: Vec<AnyView>) -> Option<AnyView> {
    (!facts.is_empty())
        .then(|| view! { <div class="card"><h2>{title}</h2> <dl class="facts even">{facts}</dl></div> }.into_any())
}

fn trouble(error: Option<String>) -> Option<AnyView> {
    error.map(|error| view! { <div class="bad small">{error}</div> }.into_any())
}

fn replica(state: ReplicaState) -> AnyView {
    let word = match (state.is_in_use, state.replayed_to) {
        (true, _) => "in use",
        (false, Some(_)) => "too far behind",
        (false, None) => "down",
    };
    view! { <Pill word /> {state.lag_seconds.map(|lag| format!(" {} behind", words::span(lag, 2)))} {trouble(state.error)} }.into_any()
}

fn bridge(BridgeState { name, taken, error }: BridgeState) -> AnyView {
    let word = if error.is_some() { "down" } else { "draining" };
    view! { <Fact name><Pill word /> {format!(" {} taken", words::number(taken))} {trouble(error)}</Fact> }.into_any()
}

fn store(StoreHealth { name, error }: StoreHealth) -> AnyView {
    view! { <Fact name><Pill word=if error.is_some() { "down" } else { "reachable" } /> {trouble(error)}</Fact> }
        .into_any()
}

fn notifier(NotifierHealth { name, waiting, error }: NotifierHealth) -> AnyView {
    view! {
        <Fact name=name.clone()>
            <Form action="test_notifier" class="row">
                <Hidden name="name" value=name /> {format!("{} waiting", words::number(waiting))} <button class="end plain inline">"Send a test"</button>
            </Form>
            {trouble(error)}
        </Fact>
    }
    .into_any()
}

fn schedule(schedule: ScheduleState) -> AnyView {
    let latest = schedule.export.zip(schedule.state).map(|(id, state)| {
        view! { <div><a class="accent" href=site::href(&format!("/exports/{id}"))>{format!("export {id} ")}</a> <Pill word=state.as_str() /></div> }
    });
    view! { <Fact name=schedule.name>"next " <Ago time=schedule.next_at /> {latest}</Fact> }.into_any()
}

fn duty(DutyHealth { name, succeeded_at, error, is_stalled }: DutyHealth) -> AnyView {
    let last = succeeded_at.map_or("never".into_any(), |time| view! { <Ago time /> }.into_any());
    view! { <Fact name>{last} " " {is_stalled.then(|| view! { <Pill word="stalled" /> })} {trouble(error)}</Fact> }
        .into_any()
}

#[server(prefix = "/actions", endpoint = "test_notifier")]
async fn test_notifier(name: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let result = visit.engine.alerts.test(&visit.actor, &name).await?;
        if !result.delivered {
            return Err(Error::Unavailable(format!("the test to {name} failed: {}", result.reply)));
        }
        Ok(Done::at(site::href("/settings")).saying(format!("The test reached {name}.")))
    })
    .await
}
