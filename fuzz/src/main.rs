//! What must hold of each parser, whatever its input. `FUZZ` names the one to feed.

#![no_main]

use std::sync::LazyLock;

use amq_protocol::protocol::basic::parse_properties;
use restante_engine::{
    bridges::{KafkaRecord, Taken, read_delivery},
    entries::{self, Report, json},
    exports::{Names, Wanted},
    filter::Filter,
};

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ").as_deref() {
    Ok("filter") => filter,
    Ok("reports") => reports,
    Ok("range") => range,
    Ok("rabbitmq") => rabbitmq,
    Ok("kafka") => kafka,
    Ok("names") => names,
    _ => panic!("FUZZ must name a folder of fuzz/seeds"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));

/// A filter means the same after it is printed, as every facet and link does to it.
fn filter(input: &[u8]) {
    match String::from_utf8_lossy(input).parse::<Filter>() {
        Ok(filter) => assert_eq!(filter.to_string().parse::<Filter>().ok(), Some(filter)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

/// A file and a request are read alike, and what is read can be stored.
fn reports(input: &[u8]) {
    let Ok(reports) = entries::read_request(input) else { return };
    let mut from_file = Vec::new();
    let outcome = entries::each_report(input, |report| {
        from_file.push(report);
        Ok(())
    });
    assert_eq!(format!("{from_file:?}"), format!("{reports:?}"), "{outcome:?}");
    reports.iter().for_each(assert_storable);
}

/// PostgreSQL takes no NUL in text, and neither that nor a lone surrogate in JSONB.
fn assert_storable(report: &Report) {
    let Report { event_type, key, content_type, error, context, .. } = report;
    let texts = [event_type, key, content_type, &error.kind, &error.stack, context].into_iter().flatten();
    assert!(!texts.chain([&report.source, &error.message]).any(|text| text.contains('\0')));
    let body = report.body.as_deref().and_then(|body| str::from_utf8(body).ok());
    for copy in [body, context.as_deref()].into_iter().flatten().filter_map(json::searchable) {
        match serde_json::from_str::<serde_json::Value>(&copy) {
            Ok(value) => assert!(!value.to_string().replace(r"\\", "").contains(r"\u0000")),
            // PostgreSQL has more room for both.
            Err(error) => {
                assert!(["number out of range", "recursion"].iter().any(|of| error.to_string().starts_with(of)))
            }
        }
    }
}

fn range(input: &[u8]) {
    for size in [0, 1, 1000, u64::MAX] {
        if let Wanted::Part(part) = Wanted::of(&String::from_utf8_lossy(input), size) {
            assert!(part.start < part.end && part.end <= size);
        }
    }
}

/// The input is a message's properties as they are on the wire.
fn rabbitmq(input: &[u8]) {
    let Ok((_, properties)) = parse_properties(input) else { return };
    assert_kept(read_delivery("orders", "orders.dlq", &properties, input.into()), input);
}

/// Each line is a header, as `name=value` or a bare name.
fn kafka(input: &[u8]) {
    let header = |line: &[u8]| {
        let mut halves = line.splitn(2, |byte| *byte == b'=');
        Some((str::from_utf8(halves.next()?).ok()?.to_owned(), halves.next().map(Vec::from)))
    };
    let record = KafkaRecord {
        timestamp: input.first_chunk().copied().map(i64::from_be_bytes),
        key: Some(input.into()),
        value: Some(input.into()),
        headers: input.split(|byte| *byte == b'\n').map(header).collect(),
        ..KafkaRecord::default()
    };
    assert_kept(record.read("orders"), input);
}

fn assert_kept(Taken { report, .. }: Taken, body: &[u8]) {
    assert_eq!(report.body.as_deref(), Some(body));
    assert_storable(&report);
}

/// Each line is a file's name. All of them can be extracted side by side, on Windows too.
fn names(input: &[u8]) {
    let mut names = Names::default();
    let given: Vec<_> = String::from_utf8_lossy(input).lines().map(|name| names.assign(name).to_lowercase()).collect();
    for (index, name) in given.iter().enumerate() {
        for part in name.split('/') {
            assert!(!part.is_empty() && part.len() <= 255 && !part.ends_with(['.', ' ']), "{name:?}");
            assert!(!part.contains(|c: char| c.is_control() || r#"<>:"\|?*"#.contains(c)), "{name:?}");
            let base = part.split('.').next().unwrap_or_default().trim_end();
            assert!(!["con", "prn", "aux", "nul", "com1", "lpt1"].contains(&base), "{name:?}");
        }
        let as_folder = format!("{name}/");
        assert!(!given[..index].contains(name) && !given.iter().any(|other| other.starts_with(&as_folder)), "{name:?}");
    }
}
