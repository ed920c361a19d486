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

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each thread keeps memory of its own. Two packages being built hold eight at most while they wait for others.
const BLOCKING_THREADS: usize = 16;

fn main() -> std::io::Result<ExitCode> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build()?;
    Ok(runtime.block_on(cli::Cli::parse().run()))
}
