//! `restante source`, which works while no server runs, as after a restore.

use anyhow::Result;
use clap::{Args, Subcommand};
use restante_engine::sources;

use super::{Database, Options, actor};
use crate::ui::words;

#[derive(Subcommand)]
pub enum SourceCommand {
    /// Send nothing to a source's destination until it is resumed
    Pause(Which),
    /// Send again
    Resume(Which),
}

#[derive(Args)]
pub struct Which {
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Every source that there is
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// For the audit log
    #[arg(long)]
    reason: Option<String>,
}

impl SourceCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let (database, paused) = (Database::open(options).await?, matches!(self, Self::Pause(_)));
        let (Self::Pause(Which { name, reason, .. }) | Self::Resume(Which { name, reason, .. })) = self;
        let which = match name {
            Some(name) => {
                sources::set_paused(&database.db, &actor(), &name, paused, reason.as_deref()).await.map(|()| name)?
            }
            None => words::count(
                sources::set_all_paused(&database.db, &actor(), paused, reason.as_deref()).await?,
                "source",
            ),
        };
        println!("{} {which}.", if paused { "Paused" } else { "Resumed" });
        Ok(())
    }
}
