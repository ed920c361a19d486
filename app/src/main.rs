//! Restante's one binary: the command line, the JSON API, the pages and the demo.

#![recursion_limit = "256"]

mod api;
mod cli;
mod demo;
mod pages;
mod ui;
mod web;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each thread keeps memory of its own. Two packages being built hold eight at most while they wait for others.
const BLOCKING_THREADS: usize = 16;

fn main() -> ExitCode {
    let filter = EnvFilter::try_from_env("RESTANTE_LOG").unwrap_or_else(|_| "warn,restante=info".into());
    // The driver would log what it cannot read of a database's URL or of `.pgpass`, which may be a password.
    let filter = filter.add_directive("sqlx_postgres::options=off".parse().unwrap_or_default());
    let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(is_terminal).with_writer(std::io::stderr).init();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(cli::Cli::parse().run())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
