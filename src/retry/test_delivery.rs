//! The test delivery, by which a person sees what a destination says.

use std::sync::Arc;

use crate::{
    Error, Result,
    actor::{Actor, Permission},
    audit::Event,
    db::Db,
    destinations::{Destination, Message, TestResult},
};

/// Sends a made-up event, as entry 0, to see what the destination says.
pub(crate) async fn test_delivery(
    db: &Db,
    actor: &Actor,
    source: &str,
    destination: Option<Arc<dyn Destination>>,
) -> Result<TestResult> {
    actor.require(Permission::Operate)?;
    let destination = destination.filter(|destination| destination.takes_tests());
    let destination =
        destination.ok_or_else(|| Error::Conflict(format!("{source} has no `http` destination to send a test to")))?;
    Event::new(actor, "source.test", format!("source {source}")).record(db.orm()).await?;
    let message = Message {
        event_type: Some("restante.test".into()),
        content_type: Some("application/json".into()),
        body: Some(r#"{"type":"restante.test"}"#.into()),
        ..Message::default()
    };
    Ok(destination.send(&message).await.into())
}
