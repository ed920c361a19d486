use std::collections::{BTreeMap, BTreeSet};

use restante_engine::{Span, config::Config};
use serde_json::Value;

#[test]
fn a_mistake_is_named_with_its_line_and_without_its_secrets() {
    for (text, expected) in [
        ("[retention]\n\nresolvd = '1d'", "line 3: unknown key `resolvd`"),
        (
            "[stores.a]\nkind = 's3'\nbucket = 'b'\nsecret_access_key = 'hush'\nregon = 'x'",
            "line 5: unknown key `regon`",
        ),
        (
            "[sources.a]\ndestination = { kind = 'http', url = 'http://a/hush', secret = 'hush', x = 1 }",
            "line 2: unknown key `x`",
        ),
        (
            "[sources.a]\ndestination = { kind = 'http', url = 'a.test/?t=\"hush', secret = 'x' }",
            "line 2: a URL begins",
        ),
        ("[databases]\nshop = 'postgres://me:hush@db/shop'", "line 2: invalid type: string, expected"),
        ("bridges.b = { kind = 'kafka', brokers = 'k', topic = 't', origin = 't', source = 's' }", "`origin` is what"),
        (
            "databases.d.url = 'x'\n[recipes.a]\ntitle = 'x'\ndatabase = 'd'\ntables.all = 'table orders'
             params = [{ name = 'id', type = 'integer' }]",
            "`all` uses no parameter",
        ),
        ("[retention]\nresolved = '6M'", "line 2: `6M` could be minutes or months"),
        ("[exports]\nttl = 'soon'", "line 2: `soon` is not a duration"),
        (
            "[databases.a]\nurl = '${RESTANTE_TEST_UNSET}'",
            "line 2: the environment variable RESTANTE_TEST_UNSET is not set",
        ),
        ("[databases.a]\nurl = 'hush", "line 2"),
        ("exports.store = 'x'", "there is no [stores.x]"),
        ("[sources.a]\n[sources.A]", "names ignore case"),
        ("[sources.a]\nconcurrency = 0", "concurrency must be"),
        ("[recipes.entries]\ntitle = 'x'", "that name is taken"),
        ("databases.d.url = 'x'\n[recipes.a]\ntitle = 'x'\ndatabase = 'd'\ntables.'../x' = 'select'", "`../x` must be"),
    ] {
        let error = Config::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_environment_like_any_other() {
    let config =
        Config::parse("\u{FEFF}[exports]\r\nttl = ' 90S '\r\n\r\n[databases.a]\r\nurl = 'x${CARGO_PKG_NAME}y'\r\n")
            .unwrap();
    assert_eq!((config.exports.ttl, config.databases["a"].url.expose()), (Span::seconds(90), "xrestante-enginey"));
}

#[test]
fn a_kind_ignores_case_but_a_query_of_that_name_is_left_alone() {
    let text = "databases.d.url = 'x'\nstores.s = { kind = ' Directory', path = 'p' }
                recipes.a = { title = 'A', database = 'd', tables.kind = \"select 'Premium'\" }";
    assert_eq!(Config::parse(text).unwrap().recipes["a"].tables["kind"], "select 'Premium'");
}

/// Every table of `value`, as a path of keys and array positions.
fn tables(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Object(table) => {
            table.iter().for_each(|(key, value)| tables(value, format!("{path}/{key}"), found));
            found.push(path);
        }
        Value::Array(values) => {
            values.iter().enumerate().for_each(|(at, value)| tables(value, format!("{path}/{at}"), found))
        }
        _ => {}
    }
}

/// The parser says which keys and words it would have taken, so it is asked about every table of the reference.
#[test]
fn the_reference_has_every_key_and_kind_that_the_code_takes() {
    let page = std::fs::read_to_string("docs/configuration.md").unwrap();
    let blocks: String = page.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let text = blocks.replace("${", "postgres://x/{");
    Config::parse(&text).unwrap();
    let (reference, mut paths): (Value, _) = (toml::from_str(&text).unwrap(), Vec::new());
    tables(&reference, String::new(), &mut paths);

    let expected = |path: &str, key: &str| {
        let mut changed = reference.clone();
        changed.pointer_mut(path).unwrap()[key] = "nonsense".into();
        let error =
            Config::parse(&toml::to_string(&changed).unwrap()).err().map(|error| error.to_string()).unwrap_or_default();
        let list = error
            .split_once("`nonsense`, expected ")
            .or(error.split_once("`nonsense` is not one of "))
            .map_or("", |split| split.1);
        list.split([',', '`', ' '])
            .filter(|word| !["", "one", "of", "or"].contains(word))
            .map(String::from)
            .collect::<BTreeSet<_>>()
    };
    let mut shown = BTreeMap::<BTreeSet<String>, BTreeSet<String>>::new();
    for path in &paths {
        let table = reference.pointer(path).unwrap().as_object().unwrap();
        shown.entry(expected(path, "nonsense")).or_default().extend(table.keys().cloned());
        if let Some(kind) = table.get("kind").and_then(Value::as_str) {
            shown.entry(expected(path, "kind")).or_default().insert(kind.into());
        }
    }
    assert!(shown.len() > 20, "the parser's messages have changed their form");
    for (taken, shown) in shown {
        assert!(taken.is_subset(&shown), "the reference lacks {:?} of {taken:?}", &taken - &shown);
    }
    let alerts = std::fs::read_to_string("docs/monitoring.md").unwrap();
    let watches = expected("/alerts/backlog", "watch");
    assert!(!watches.is_empty() && watches.iter().all(|watch| alerts.contains(&format!("| `{watch}`"))), "{watches:?}");
}
