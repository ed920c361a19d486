//! Properties of the filter language, on seeded random input.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner},
};
use restante_engine::filter::{Filter, Order, Root, Step, Subject, Term, Value};
use serde_json::{Value as Json, json};

use crate::world::World;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

const FRAGMENTS: &[&str] = &[
    " ",
    " ",
    " ",
    "(",
    ")",
    "-",
    " OR ",
    " and ",
    "NOT ",
    "\"",
    "'",
    "\\",
    ":",
    ",",
    "*",
    ".",
    "[0]",
    "[",
    ">=",
    "<",
    "=",
    "@>",
    "@?",
    "“",
    "”",
    "source:",
    "status:dead",
    "has:",
    "payload",
    "payload.a",
    "header.B",
    "failed>-2h",
    "attempts>3",
    "error:",
    "a",
    "é",
    "7",
    "\"x y\"",
    "'{}'",
    "or",
];

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn whatever_parses_prints_and_parses_back_to_itself(fragments in vec(select(FRAGMENTS), 0..9)) {
        if let Ok(filter) = fragments.concat().parse::<Filter>() {
            prop_assert_eq!(filter.to_string().parse::<Filter>(), Ok(filter));
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic_or_point_outside_it(parts in vec(prop_oneof![select(FRAGMENTS).prop_map(String::from), any::<char>().prop_map(String::from)], 0..14)) {
        let text = parts.concat();
        if let Err(fault) = text.parse::<Filter>() {
            prop_assert!(fault.position <= text.chars().count());
        }
    }
}

const KEYS: &[&str] = &["a", "b", "c d"];
const TEXTS: &[&str] = &["1", "2", "10", "-1", "1.5", "x", "X", "xy", "é", "É", "true", "null", "a\"b\\", ".", ""];

fn payloads() -> impl Strategy<Value = Json> {
    let scalar = prop_oneof![
        select(TEXTS).prop_map(Json::from),
        select(&["1", "2", "10", "-1", "1.5", "true", "null"][..]).prop_map(|json| json.parse().unwrap())
    ];
    let object = |inner| btree_map(select(KEYS), inner, 0..4).prop_map(|members| json!(members));
    // No array holds an array, where JSONPath's unwrapping has corners that the reference does not promise.
    let nested = scalar.prop_recursive(2, 16, 3, move |inner| {
        let element =
            prop_oneof![inner.clone().prop_filter("not an array", |json| !json.is_array()), object(inner.clone())];
        prop_oneof![object(inner), vec(element, 0..3).prop_map(Json::from)]
    });
    object(nested.boxed())
}

fn filters() -> impl Strategy<Value = Filter> {
    let step =
        prop_oneof![4 => select(KEYS).prop_map(|key| Step::Key(key.into())), 1 => (0..2_u32).prop_map(Step::Index)];
    let path = vec(step, 1..3).prop_map(|steps| Subject::Path(Root::Payload, steps));
    let exact = (select(TEXTS), any::<bool>())
        .prop_map(|(text, quoted)| Value { quoted: quoted || Value::exact(text).quoted, text: text.into() });
    let wildcard =
        select(&["x*", "*", "*é", "1*", "*.*"][..]).prop_map(|text| Value { text: text.into(), quoted: false });
    let term = prop_oneof![
        path.clone().prop_map(Term::Has),
        (path.clone(), vec(prop_oneof![3 => exact.clone(), 1 => wildcard], 1..4))
            .prop_map(|(path, values)| Term::Is(path, values)),
        (path, select(Order::ALL), exact).prop_map(|(path, order, value)| Term::Compare(path, order, value)),
    ];
    term.prop_map(Filter::Term).prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 2..4).prop_map(Filter::And),
            vec(inner.clone(), 2..4).prop_map(Filter::Or),
            inner.prop_map(|part| Filter::Not(Box::new(part)))
        ]
    })
}

/// An array's elements, or any other value as the only one.
fn each(json: &Json) -> Vec<&Json> {
    json.as_array().map_or(vec![json], |elements| elements.iter().collect())
}

fn at<'a>(payload: &'a Json, subject: &Subject) -> Vec<&'a Json> {
    let Subject::Path(_, steps) = subject else { unreachable!() };
    steps.iter().fold(vec![payload], |found, step| match step {
        Step::Key(key) => found.into_iter().flat_map(each).filter_map(|json| json.get(key)).collect(),
        Step::Index(index) => found.into_iter().filter_map(|json| each(json).get(*index as usize).copied()).collect(),
    })
}

fn equals(json: &Json, value: &Value) -> bool {
    if !value.quoted && value.text.contains('*') {
        let pattern = format!("(?is)^{}$", value.text.split('*').map(regex::escape).collect::<Vec<_>>().join(".*"));
        return json.as_str().is_some_and(|text| regex::Regex::new(&pattern).unwrap().is_match(text));
    }
    json.as_str() == Some(&value.text)
        || !value.quoted && value.text.parse::<Json>().is_ok_and(|literal| literal == *json)
}

fn holds(filter: &Filter, payload: &Json) -> bool {
    match filter {
        Filter::And(parts) => parts.iter().all(|part| holds(part, payload)),
        Filter::Or(parts) => parts.iter().any(|part| holds(part, payload)),
        Filter::Not(part) => !holds(part, payload),
        Filter::Term(Term::Has(path)) => !at(payload, path).is_empty(),
        Filter::Term(Term::Is(path, values)) => {
            at(payload, path).into_iter().flat_map(each).any(|json| values.iter().any(|value| equals(json, value)))
        }
        Filter::Term(Term::Compare(path, order, value)) => at(payload, path).into_iter().flat_map(each).any(|json| {
            let ordering = match value.text.parse::<f64>().ok().filter(|_| !value.quoted) {
                Some(number) => {
                    json.as_f64().or_else(|| json.as_str()?.parse().ok()).map(|found| found.total_cmp(&number))
                }
                None => json.as_str().map(|found| found.cmp(&value.text)),
            };
            ordering.is_some_and(|ordering| match order {
                Order::AtLeast => ordering.is_ge(),
                Order::AtMost => ordering.is_le(),
                Order::Above => ordering.is_gt(),
                Order::Below => ordering.is_lt(),
            })
        }),
        Filter::Term(_) => unreachable!(),
    }
}

#[tokio::test]
async fn the_sql_agrees_with_a_plain_evaluator_with_and_without_the_index() {
    let (world, mut runner) = (World::new("").await, TestRunner::new(seeded(0)));
    let payloads = vec(payloads(), 150).new_tree(&mut runner).unwrap().current();
    let ids = world.report_all(payloads.iter().map(|payload| json!({ "source": "a", "payload": payload }))).await;
    let mut telling = 0;
    for (index, filter) in vec(filters(), 400).new_tree(&mut runner).unwrap().current().into_iter().enumerate() {
        if index == 200 {
            world.sql("create index on restante.entry_content_0 using gin (payload jsonb_path_ops); analyze").await;
        }
        let expected: Vec<_> =
            ids.iter().zip(&payloads).filter(|(_, payload)| holds(&filter, payload)).map(|(id, _)| *id).collect();
        assert_eq!(filter.to_string().parse(), Ok(filter.clone()));
        assert_eq!(world.find(&filter.to_string()).await, expected, "{filter}");
        telling += usize::from(!expected.is_empty() && expected.len() < ids.len());
    }
    assert!(telling > 200, "only {telling} filters told any payloads apart");
}
