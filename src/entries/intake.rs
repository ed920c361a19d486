//! Takes reports from callers. Small requests that wait at the same moment share one commit.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{Semaphore, oneshot};

use super::{EntryId, MAX_BODY, MAX_REPORTS, Report, store::store};
use crate::{
    Error, Result,
    actor::{Actor, Permission},
    db::{Db, Topic},
    text,
};

const WRITERS: usize = 3;

/// Requests stop joining a commit when it has this many reports.
const SHARED: usize = 500;

struct Request {
    reports: Vec<Report>,
    answer: oneshot::Sender<Result<Vec<EntryId>>>,
}

#[derive(Clone)]
pub struct Intake {
    db: Db,
    waiting: Arc<Mutex<VecDeque<Request>>>,
    writers: Arc<Semaphore>,
}

impl Intake {
    pub fn new(db: Db) -> Self {
        Self { db, waiting: Arc::default(), writers: Arc::new(Semaphore::new(WRITERS)) }
    }

    /// Stores all of the reports or none, and returns the entry of each once that is committed.
    pub async fn report(&self, actor: &Actor, reports: Vec<Report>) -> Result<Vec<EntryId>> {
        actor.require(Permission::Report)?;
        if reports.len() > MAX_REPORTS
            || reports.iter().any(|report| report.body.as_ref().is_some_and(|body| body.len() > MAX_BODY))
        {
            return Err(Error::TooLarge("the limits are 10,000 entries a request and 16 MiB a body".into()));
        }
        for run in reports.chunk_by(|a, b| a.source == b.source) {
            actor.require_source(&text::name("the source", &run[0].source)?)?;
        }
        if reports.is_empty() {
            return Ok(Vec::new());
        }
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back(Request { reports, answer });
        // In a task of its own, so that a caller who hangs up does not take others' reports along.
        tokio::spawn(self.clone().write());
        answered.await.map_err(std::io::Error::other)?
    }

    async fn write(self) {
        let _turn = self.writers.acquire().await;
        let mut requests = self.next_requests();
        if requests.len() > 1 {
            let reports: Vec<_> = requests.iter().flat_map(|request| &request.reports).collect();
            match self.commit(&reports).await {
                Ok(mut ids) => {
                    for Request { reports, answer } in requests.drain(..) {
                        drop(answer.send(Ok(ids.drain(..reports.len()).collect())));
                    }
                }
                // PostgreSQL refused, so nothing was stored, and one request alone may be at fault.
                Err(error) if error.sql_state().is_some() => {}
                Err(error) => {
                    for request in requests.drain(..) {
                        drop(request.answer.send(Err(Error::Unavailable(error.to_string()))));
                    }
                }
            }
        }
        for Request { reports, answer } in requests {
            drop(answer.send(self.commit(&reports.iter().collect::<Vec<_>>()).await));
        }
    }

    fn next_requests(&self) -> Vec<Request> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut requests, mut reports) = (Vec::new(), 0);
        while let Some(request) = waiting.pop_front_if(|next| reports == 0 || reports + next.reports.len() <= SHARED) {
            reports += request.reports.len();
            requests.push(request);
        }
        requests
    }

    async fn commit(&self, reports: &[&Report]) -> Result<Vec<EntryId>> {
        let mut tries = 0;
        loop {
            tries += 1;
            let mut tx = self.db.begin().await?;
            match store(&mut tx, reports).await {
                Ok(stored) => {
                    tx.commit().await?;
                    if stored.is_pressing {
                        self.db.wake(Topic::Deliveries).await;
                    }
                    return Ok(stored.ids);
                }
                // A deadlock, or a partition dropped under ids that were reserved long ago.
                Err(error) if tries < 5 && matches!(error.sql_state().as_deref(), Some("40P01" | "23514")) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
