//! The parts that pages are made of.

mod chart;
mod frame;
mod parts;
mod payload;
mod rows;
pub mod words;

pub use chart::{Chart, Series, Sparkline};
pub use frame::Frame;
use leptos::prelude::use_context;
pub use parts::{
    Ago, Confirm, Empty, Fact, Figure, Form, Hidden, Message, Older, Pill, Reason, Tabs, TextArea, Trouble,
    UnknownSources, scroller,
};
pub use payload::{BodyView, Tree};
use restante_engine::actor::{Actor, Permission};
pub use rows::{EntryRows, Headline};

use crate::web::site;

/// Whether to show a control. The engine checks again when it is used.
pub fn may(permission: Permission) -> bool {
    use_context::<Actor>().is_some_and(|actor| actor.may(permission))
}

pub fn entries_href(filter: impl ToString) -> String {
    site::href_with("/entries", [("q", filter.to_string().as_str())])
}
