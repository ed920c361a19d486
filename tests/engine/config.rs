use restante_engine::{Span, config::Config};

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
        Config::parse("\u{FEFF}[exports]\r\nttl = ' 90s '\r\n\r\n[databases.a]\r\nurl = 'x${CARGO_PKG_NAME}y'\r\n")
            .unwrap();
    assert_eq!((config.exports.ttl, config.databases["a"].url.expose()), (Span::seconds(90), "xrestante-enginey"));
}
