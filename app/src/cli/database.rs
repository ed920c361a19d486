//! Opens the database that a command works on: the given one, or the private one.

use std::{
    io::Read,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use restante_engine::{
    Secret,
    db::{Db, PrivateServer},
};

use super::Options;

pub struct Database {
    pub db: Db,
    pub private: Option<PrivateServer>,
    _watcher: Option<Child>,
}

impl Database {
    /// Connects, and brings the schema up to date.
    pub async fn open(options: &Options) -> Result<Self> {
        let database = Self::connect(options).await?;
        database.db.migrate().await?;
        Ok(database)
    }

    pub async fn connect(options: &Options) -> Result<Self> {
        if let Some(url) = options.database_url.as_ref().filter(|url| !url.trim().is_empty()) {
            return Ok(Self { db: Db::connect(&Secret::from(url)).await?, private: None, _watcher: None });
        }
        let watcher = Command::new(std::env::current_exe()?)
            .args(["watch-database", "--data-dir"])
            .arg(&options.data_dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let private = PrivateServer::join(&options.data_dir)?;
        Ok(Self { db: Db::connect(&private.url("postgres")?).await?, private: Some(private), _watcher: Some(watcher) })
    }
}

/// Outlives the process that started it, so that the private server stops even if that process is killed.
pub fn watch(data_dir: &Path) -> Result<()> {
    std::io::stdin().read_to_end(&mut Vec::new())?;
    // A dying process closes its pipe and gives up its lock in no fixed order.
    std::thread::sleep(Duration::from_millis(300));
    Ok(PrivateServer::stop_if_unused(data_dir)?)
}
