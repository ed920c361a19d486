//! Scheduled exports. Each run takes up where the last one that became READY left off.

use std::collections::BTreeMap;

use croner::Cron;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    ExportId, Exports, Format, Params, Recipe, State,
    recipe::ENTRIES,
    request::{Order, entries_filter, in_words},
};
use crate::{
    Error, Result, Span, Time,
    actor::Actor,
    db::Topic,
    entries::watermark::watermark,
    filter::{self, Field, Subject, Term},
};

/// The values of parameters that stand for the bounds of a run.
const SINCE: &str = "@since";
const UNTIL: &str = "@until";

/// A `[schedules.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron: String,
    pub recipe: String,
    #[serde(default)]
    pub params: Params,
    pub store: Option<String>,
    pub ttl: Option<Span>,
    #[serde(default)]
    pub formats: Vec<Format>,
    /// How far `@until` stays behind the clock, for rows that are committed some time after the time that they carry.
    #[serde(default = "default_settle")]
    pub settle: Span,
}

fn default_settle() -> Span {
    Span::seconds(300)
}

/// Where one run ends and the next begins.
#[derive(Clone, Copy, Default)]
struct Bound {
    entry: i64,
    time: Time,
}

impl Schedule {
    pub(crate) fn validate(&self, recipes: &BTreeMap<String, Recipe>) -> Result<()> {
        self.next_after(chrono::Utc::now())?;
        let recipe = recipes
            .get(&self.recipe)
            .ok_or_else(|| Error::Invalid(format!("there is no [recipes.{}]", self.recipe)))?;
        if self.ttl.is_some_and(|ttl| ttl.0.is_zero()) {
            return Err(Error::Invalid("ttl must be above 0s".into()));
        }
        recipe.bind(&self.params(Bound::default(), Bound::default())?).map(drop)
    }

    fn next_after(&self, time: Time) -> Result<Time> {
        let next = self.cron.trim().parse().and_then(|cron: Cron| cron.find_next_occurrence(&time, false));
        next.map_err(|_| Error::Invalid(format!(
            "`{}` is not a cron expression that ever comes true; \"0 2 * * *\" is minute, hour, day, month and weekday", self.cron)))
    }

    fn params(&self, from: Bound, to: Bound) -> Result<Params> {
        let mut params = self.params.clone();
        if self.recipe == ENTRIES {
            let id =
                |order, id: i64| Term::Compare(Subject::Field(Field::Id), order, filter::Value::exact(&id.to_string()));
            let filter = entries_filter(&params)?
                .and(id(filter::Order::Above, from.entry))
                .and(id(filter::Order::AtMost, to.entry));
            params.0.insert("q".into(), filter.to_string().into());
        }
        for value in params.0.values_mut() {
            *value = match value.as_str().map(str::trim) {
                Some(SINCE) => json!(from.time),
                Some(UNTIL) => json!(to.time),
                _ => Value::take(value),
            };
        }
        Ok(params)
    }
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct ScheduleState {
    pub name: String,
    pub cron: String,
    #[schema(value_type = String, format = DateTime)]
    pub next_at: Time,
    /// The export of its latest run.
    pub export: Option<ExportId>,
    pub state: Option<State>,
    #[serde(skip)]
    is_due: bool,
    #[serde(skip)]
    covered_id: i64,
    #[serde(skip)]
    covered_until: Time,
}

/// Counts the latest run as covered if it became READY. A run is not due while the one before is in flight.
const STATES: &str = "
    select name, cron, next_at, export_id as export, state,
           next_at <= now() and coalesce(state not in ('PENDING', 'RUNNING'), true) as is_due,
           case when ready_at is null then covered_id else run_id end as covered_id,
           case when ready_at is null then covered_until else run_until end as covered_until
    from restante.export_schedule s left join restante.export e on e.id = s.export_id
    where name = any($1) order by name";

impl Exports {
    pub(crate) async fn schedule_states(&self) -> Result<Vec<ScheduleState>> {
        Ok(sqlx::query_as(STATES).bind(self.schedules.keys().collect::<Vec<_>>()).fetch_all(self.db.pool()).await?)
    }

    /// The duty that asks for the packages of schedules whose time has come. Returns how many.
    pub async fn run_schedules(&self) -> Result<u64> {
        if self.schedules.is_empty() {
            return Ok(0);
        }
        let (states, mut started) = (self.schedule_states().await?, 0);
        for (name, schedule) in &self.schedules {
            match states.iter().find(|state| state.name == *name) {
                Some(state) if state.is_due => started += u64::from(self.run(name, schedule).await?),
                Some(state) if state.cron == schedule.cron => {}
                _ => {
                    let plan = sqlx::query(
                        "insert into restante.export_schedule as s values ($1, $2, $3)
                         on conflict (name) do update set cron = $2, next_at = case when s.next_at <= now() then s.next_at else $3 end",
                    );
                    let next = schedule.next_after(chrono::Utc::now())?;
                    plan.bind(name).bind(&schedule.cron).bind(next).execute(self.db.pool()).await?;
                }
            }
        }
        Ok(started)
    }

    async fn run(&self, name: &str, schedule: &Schedule) -> Result<bool> {
        let newest = if schedule.recipe == ENTRIES { watermark(&self.db).await? } else { 0 };
        let mut tx = self.db.begin().await?;
        sqlx::query("select from restante.export_schedule where name = $1 for update")
            .bind(name)
            .execute(tx.sql())
            .await?;
        // Read again under the lock: another process may have made this run.
        let state: ScheduleState = sqlx::query_as(STATES).bind([name]).fetch_one(tx.sql()).await?;
        if !state.is_due {
            return Ok(false);
        }
        let (now, from) = (tx.now().await?, Bound { entry: state.covered_id, time: state.covered_until });
        let to = Bound { entry: newest.max(from.entry), time: (now - schedule.settle.0).max(from.time) };
        let plan = sqlx::query("update restante.export_schedule set next_at = $2 where name = $1");
        plan.bind(name).bind(schedule.next_after(now)?).execute(tx.sql()).await?;
        if schedule.recipe == ENTRIES && to.entry == from.entry {
            return tx.commit().await.map(|()| false);
        }
        let recipe = &self.recipes[&schedule.recipe];
        let (params, _) = recipe.bind(&schedule.params(from, to)?)?;
        let subject = Some(in_words(recipe, &params)).filter(|words| !words.is_empty()).unwrap_or("Everything".into());
        let (formats, reason) = (&schedule.formats, format!("the schedule {name}"));
        let order = Order {
            name: &schedule.recipe,
            recipe,
            params,
            formats,
            subject,
            reason,
            schedule: Some((name, schedule)),
        };
        let (id, _) = order.place(&mut tx, &Actor::system("(scheduler)")).await?;
        let record = sqlx::query(
            "update restante.export_schedule
             set export_id = $2, covered_id = $3, covered_until = $4, run_id = $5, run_until = $6 where name = $1",
        );
        record
            .bind(name)
            .bind(id)
            .bind(from.entry)
            .bind(from.time)
            .bind(to.entry)
            .bind(to.time)
            .execute(tx.sql())
            .await?;
        tx.commit().await?;
        self.db.wake(Topic::Exports).await;
        Ok(true)
    }
}
