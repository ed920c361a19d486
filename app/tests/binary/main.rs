//! Tests that drive the real binary, over HTTP and the command line. Run them with `make test`.

mod access;
mod api;
mod backup;
mod commands;
mod crashes;
mod downloads;
mod forms;
mod logins;
mod monitoring;
mod neighbours;
mod privilege;
mod replica;
#[path = "../../../tests/engine/services.rs"]
mod services;
mod site;
mod transit;
