//! `restante import`: reads the whole file once to check it, so that a bad line imports nothing, and then stores it.

use std::{fs::File, io::Seek, path::PathBuf};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use restante_engine::{
    Error,
    entries::{Intake, Report, each_report},
};
use tokio::sync::mpsc;

use super::{Database, Options, actor};
use crate::ui::words;

const BATCH: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;

pub async fn import(options: &Options, path: &PathBuf) -> Result<()> {
    let mut file = super::open(path)?;
    if !file.metadata()?.is_file() {
        return Err(anyhow!("{} is not a file; save the entries to one first", path.display()));
    }
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {human_pos}/{human_len}  {eta}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message("checking");
    let counted = each_report(&file, |_| {
        bar.inc(1);
        Ok(())
    });
    counted.map_err(|error| anyhow!("nothing was imported: {}: {error}", path.display()))?;
    let total = bar.position();
    bar.set_length(total);
    bar.set_message("importing");
    bar.reset();
    file.rewind()?;

    let database = Database::open(options).await?;
    let (intake, (sender, mut batches)) = (Intake::new(database.db.clone()), mpsc::channel(1));
    let reader = tokio::task::spawn_blocking(move || read_batches(file, &sender));
    while let Some(batch) = batches.recv().await {
        let stored = intake.report(&actor(), batch).await;
        bar.inc(stored.map_err(|error| anyhow!("{error}. The first {} were imported.", bar.position()))?.len() as u64);
    }
    reader.await??;
    bar.finish_and_clear();
    println!("Imported {}.", words::count(total, "entry"));
    Ok(())
}

fn read_batches(file: File, sender: &mpsc::Sender<Vec<Report>>) -> Result<(), Error> {
    let (mut batch, mut weight) = (Vec::new(), 0);
    let send = |batch| sender.blocking_send(batch).map_err(|_| Error::Conflict("the import was stopped".into()));
    each_report(file, |report| {
        weight += report.weight();
        batch.push(report);
        if batch.len() < BATCH && weight < BATCH_BYTES {
            return Ok(());
        }
        weight = 0;
        send(std::mem::take(&mut batch))
    })?;
    send(batch)
}
