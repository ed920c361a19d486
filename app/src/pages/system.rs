//! The part of Settings that says whether the system is well.

use leptos::prelude::*;
use restante_engine::scheduler::{DutyHealth, Health};

use crate::ui::{Ago, Fact, Pill, words};

pub fn system_card(Health { is_listening, postgres, partitions, inbox, duties }: Health) -> AnyView {
    let duty = |DutyHealth { name, succeeded_at, error }| {
        view! {
            <Fact name>{succeeded_at.map(|time| view! { <Ago time /> })} {error.map(|error: String| view! { <div class="bad">{error}</div> })}</Fact>
        }
    };
    view! {
        <div class="card stack tight">
            <h2>"Database"</h2>
            <dl class="facts">
                <Fact name="PostgreSQL">{postgres.split(' ').next().map(String::from)}</Fact>
                <Fact name="Wake-ups"><Pill word=if is_listening { "listening" } else { "polling" } /></Fact>
                <Fact name="Partitions">{partitions}</Fact>
                <Fact name="In the inbox">{words::number(inbox)}</Fact>
            </dl>
            <h2>"Duties, and when each last passed"</h2>
            <dl class="facts">{duties.into_iter().map(duty).collect_view()}</dl>
        </div>
    }
    .into_any()
}
