//! The log on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format, logs_requests: bool) {
    // A bridge says once what RabbitMQ's client would say in several lines at every try.
    let usual =
        format!("warn,lapin=off,restante=info,restante::request={}", if logs_requests { "info" } else { "warn" });
    let filter = EnvFilter::try_from_env("RESTANTE_LOG").unwrap_or_else(|_| usual.into());
    // The driver would log what it cannot read of a database's URL or of `.pgpass`, which may be a password.
    let filter = filter.add_directive("sqlx_postgres::options=off".parse().unwrap_or_default());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    match format {
        Format::Text => log.with_ansi(stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
