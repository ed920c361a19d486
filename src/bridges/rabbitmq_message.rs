//! Reads a dead-lettered RabbitMQ message: where it came from, why, and what a replay must restore.

use std::collections::BTreeMap;

use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable, ShortString},
};
use serde_json::{Value, json};

use super::Taken;
use crate::{
    Time,
    destinations::{Header, RabbitEnvelope},
    entries::{Failure, Report},
};

/// Headers that describe this failure or this delivery, and would pile up or misroute if they were replayed.
const LEFT_OFF: &[&str] = &["x-death", "x-delivery-count", "x-acquired-count", "CC", "BCC"];
const LEFT_OFF_PREFIXES: &[&str] = &["x-first-death-", "x-last-death-", "x-exception-", "x-original-", "restante-"];

fn to_json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::LongString(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        AMQPValue::FieldArray(values) => values.as_slice().iter().map(to_json).collect(),
        AMQPValue::FieldTable(table) => {
            table.inner().iter().map(|(name, value)| (name.to_string(), to_json(value))).collect()
        }
        // Serde writes any other as its type's name around its value.
        other => json!(other).as_object().and_then(|tagged| tagged.values().next().cloned()).unwrap_or_default(),
    }
}

fn header((name, value): (&ShortString, &AMQPValue)) -> Header {
    match value {
        AMQPValue::LongString(text) => Header::of_bytes(name.as_str(), Some(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => Header::of_bytes(name.as_str(), Some(bytes.as_slice())),
        AMQPValue::Void => Header::of_bytes(name.as_str(), None),
        other => Header::new(name.as_str(), &to_json(other).to_string()),
    }
}

/// The death in the consumer's own queue. They are listed newest first, and a wait queue's expiry may be on top.
fn death<'a>(deaths: &'a Value, drained: &str) -> Option<&'a Value> {
    let elsewhere =
        deaths.as_array()?.iter().filter(|death| death["queue"].as_str().is_some_and(|queue| queue != drained));
    elsewhere.min_by_key(|death| death["reason"] == "expired")
}

/// `drained` is the name of the dead-letter queue.
pub fn read_delivery(source: &str, drained: &str, properties: &BasicProperties, body: Vec<u8>) -> Taken {
    let all = properties.headers().clone().unwrap_or_default();
    let get = |name: &str| all.inner().get(name).map(to_json).unwrap_or_default();
    let text = |name: &str| get(name).as_str().map(String::from);
    let deaths = get("x-death");
    let death = death(&deaths, drained).unwrap_or(&Value::Null);
    // Spring republishes with no queue's name, unless the message was sent straight to one.
    let direct = text("x-original-routingKey").filter(|_| get("x-original-exchange") == "");
    let queue = direct.or(death["queue"].as_str().map(String::from));

    let stack = text("x-exception-stacktrace");
    let error = match (text("x-exception-message"), death["reason"].as_str()) {
        (Some(message), _) => Failure { kind: stack.as_deref().and_then(exception_class), message, stack },
        (None, Some(reason)) => {
            let why = match reason {
                "rejected" => "the consumer rejected it",
                "expired" => "it expired before it was consumed",
                "maxlen" => "its queue was full",
                "delivery_limit" => "it was delivered too many times",
                _ => "the broker dead-lettered it",
            };
            Failure { kind: Some(reason.into()), message: why.into(), stack }
        }
        (None, None) => Failure { stack, ..Failure::default() },
    };
    let is_kept =
        |name: &str| !LEFT_OFF.contains(&name) && !LEFT_OFF_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let kept: BTreeMap<_, _> = all.inner().clone().into_iter().filter(|(name, _)| is_kept(name.as_str())).collect();
    let either = |ours: &Value, springs: &str| if ours.is_null() { get(springs) } else { ours.clone() };
    let mut context = json!({
        "queue": queue,
        "exchange": either(&death["exchange"], "x-original-exchange"),
        "routing_key": either(&death["routing-keys"][0], "x-original-routingKey"),
        "reason": death["reason"],
        "deaths": death["count"],
        "message_id": properties.message_id(),
        "correlation_id": properties.correlation_id(),
        "app_id": properties.app_id(),
        "user_id": properties.user_id(),
    });
    context.as_object_mut().into_iter().for_each(|context| context.retain(|_, value| !value.is_null()));

    let report = Report {
        source: source.into(),
        event_type: properties.kind().as_ref().map(ToString::to_string),
        content_type: properties.content_type().as_ref().map(ToString::to_string),
        body: Some(body.into()),
        error,
        headers: kept.iter().map(header).collect(),
        context: Some(context.to_string()),
        failed_at: death["time"].as_i64().and_then(|seconds| Time::from_timestamp(seconds, 0)),
        envelope: Some(RabbitEnvelope::seal(queue.clone(), &for_replay(properties, kept.into()))),
        ..Report::default()
    };
    let (entry, attempt) = (text("restante-entry"), text("restante-attempt"));
    let identity =
        properties.message_id().as_ref().map(|id| json!([id, queue, deaths, entry, attempt, report.error]).to_string());
    Taken { report: report.of_broker(entry.as_deref(), attempt.as_deref()), identity, is_first_delivery: false }
}

/// A Java stack trace begins with the exception's class, and names each deeper one after "Caused by".
fn exception_class(stack: &str) -> Option<String> {
    let deepest = stack.rsplit("\nCaused by: ").next()?;
    Some(deepest.split([':', '\r', '\n']).next()?.trim().into())
        .filter(|class: &String| !class.is_empty() && !class.contains(' '))
}

/// All but `user-id`, which the broker takes only from that very user.
fn for_replay(original: &BasicProperties, headers: FieldTable) -> BasicProperties {
    let mut properties = BasicProperties::default().with_headers(headers);
    macro_rules! copy {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = original.$get() {
                properties = properties.$set(value.to_owned());
            }
        )*};
    }
    copy!(
        content_type with_content_type, content_encoding with_content_encoding, delivery_mode with_delivery_mode,
        priority with_priority, correlation_id with_correlation_id, reply_to with_reply_to, expiration with_expiration,
        message_id with_message_id, timestamp with_timestamp, kind with_type, app_id with_app_id, cluster_id with_cluster_id
    );
    properties
}
