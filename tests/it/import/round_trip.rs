//! Export, then import into an empty server, gives equal links in both formats.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use shorthop::link::Code;

use super::{assert_says, exported, import};
use crate::support::Server;

const BASE_URL: [&str; 2] = ["--base-url", "https://s.example"];
const LINKS: usize = 400;

/// Text that tempts a reader to trim, split, decode or convert it.
fn awkward_text() -> impl Strategy<Value = String> {
    let words =
        ["007", "1e5", "null", "=1+1", "'", "-", "@", "%41", "[\"a\"]", "a.b/", "https://a,b", "*"];
    let piece = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(String::from),
        "[ ,;|\"'+é😀a-c]",
        "\\PC"
    ];
    prop::collection::vec(piece, 1..4).prop_map(|pieces| pieces.concat())
}

fn time(seconds: std::ops::Range<i64>) -> impl Strategy<Value = String> {
    seconds.prop_map(|second| jiff::Timestamp::from_second(second).unwrap().to_string())
}

fn rules() -> impl Strategy<Value = Vec<Value>> {
    let rule =
        (awkward_text(), time(1..1_000_000_000), 0..3_u32).prop_map(|(text, after, weight)| {
            let conditions =
                json!({"device": ["ios"], "query": {"q": text, "any": true}, "after": after});
            match weight {
                0 => json!({"if": conditions, "url": "https://example.com/a,b"}),
                _ => json!({"split": [{"url": "https://example.com/'c'", "weight": weight}]}),
            }
        });
    prop::collection::vec(rule, 0..3)
}

fn link() -> impl Strategy<Value = Value> {
    let name = || awkward_text().prop_filter("blank", |text| !text.trim().is_empty());
    let title = prop::option::of((
        "[\r\n\t ]{0,2}",
        awkward_text(),
        "[\r\n\0 ]{0,2}",
        awkward_text(),
        "[\r\n ]?",
    ));
    let texts = (
        awkward_text().prop_filter("no code", |code| Code::parse(code).is_ok()),
        "https://example\\.com/[a-z,;\"'%|?#= é]{0,12}",
        title.prop_map(|title| title.map(|(a, b, c, d, e)| [a, b, c, d, e].concat())),
        prop::collection::btree_set(name(), 0..3),
        name(),
    );
    let limits = (
        prop::option::of(time(1..1_000_000_000)),
        prop::option::of(time(1_000_000_000..9_000_000_000)),
        prop::option::of(1..1_000_000_u64),
    );
    let past = (time(1..1_000_000_000), time(1_000_000_000..1_700_000_000), 0..2_000_000_u64);
    let status = prop::sample::select(vec![301, 302, 303, 307, 308, 410]);
    let merge = prop::sample::select(vec!["append", "visitor", "target"]);
    let routing = (status, merge, prop::option::weighted(0.2, "[a-c0-9,]{1,3}"), rules());
    let labels = (prop::option::of(name()), prop::option::of(name()));
    let parts = (texts, limits, past, routing, labels, any::<[bool; 7]>());
    parts.prop_map(|(mut texts, limits, past, (status, merge, query, rules), labels, on)| {
        let is_gone = status == 410;
        texts.0.extend(query.iter().map(|value| format!("?id={value}")));
        json!({
            "rules": (!is_gone).then_some(rules), "match_query": query.is_some(), "query_merge": merge,
            "exact_path": on[6], "sync": labels.0, "import_key": labels.1,
            "alias": texts.0, "url": (!is_gone).then_some(texts.1), "title": texts.2, "tags": texts.3, "owner": texts.4,
            "starts_at": limits.0, "expires_at": limits.1, "max_clicks": limits.2,
            "created_at": past.0, "updated_at": past.1, "clicks": past.2, "redirect_status": status,
            "active": on[0], "blocked": on[1], "forward_query": on[2], "forward_path": on[3] && query.is_none(),
            "ignore_case": on[4], "domain": if on[5] { "s.example" } else { "bücher.example" },
        })
    })
}

#[test]
fn any_links_survive_both_formats() {
    let mut runner = TestRunner::deterministic();
    let links = prop::collection::vec(link(), LINKS).new_tree(&mut runner).unwrap().current();
    let origin = Server::with(&BASE_URL);
    let batch = json!({"links": links, "create_domains": true});
    origin.admin("POST", "/api/v1/batch").json(&batch).send().expect(200);
    origin.create(
        json!({"url": "https://example.com/secret", "alias": "guarded", "password": "sesame"}),
    );
    let before = exported(&origin, &[]);
    // The rest drew a code that was taken.
    assert!(before.len() > LINKS / 2, "only {} links were made", before.len());

    assert!(before.iter().any(|link| link["match_query"] == true && link["url"].is_null()));

    for format in ["jsonl", "csv"] {
        let file = origin.cli(&["export", "--format", format]).expect(0).stdout;
        let copy = Server::with(&BASE_URL);
        assert_says(&import(&copy, &file, &[]).expect(0).stdout, "0 bad, 0 warnings");
        let after = exported(&copy, &[]);
        assert_eq!(before.len(), after.len(), "{format}");
        before.iter().zip(&after).for_each(|(before, after)| assert_eq!(before, after, "{format}"));

        let again = import(&copy, &file, &[]).expect(0);
        assert_says(&again.stdout, &format!("0 created, {} unchanged", before.len()));
        let form = copy
            .request("POST", "/guarded")
            .header("Content-Type", "application/x-www-form-urlencoded");
        form.body("password=sesame").send().expect(303);
    }
}

#[test]
fn no_csv_cell_starts_like_a_formula() {
    let server = Server::start();
    server.create(
        json!({"url": "https://example.com/", "alias": "=a", "title": "\t+b;=c", "tags": ["@d"]}),
    );
    let file = server.cli(&["export", "--format", "csv"]).expect(0).stdout;
    for cell in [r#""'=a""#, "\"'\t+b;=c\"", r#""'@d""#] {
        assert_says(&file, cell);
    }
}

#[test]
fn export_takes_the_filters_of_list_and_hides_hashes_from_all_but_admins() {
    let server = Server::start();
    server.create(json!({"url": "https://example.com/a", "alias": "a", "tags": ["print"]}));
    server.create(
        json!({"url": "https://example.com/menu", "alias": "b", "owner": "shop", "password": "p"}),
    );
    let codes = |flags: &[&str]| {
        exported(&server, flags).iter().map(|l| l["code"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(codes(&["--tag", "print"]), ["a"]);
    assert_eq!(codes(&["MENU"]), ["b"]);
    assert_eq!(codes(&["--owner", "shop"]), ["b"]);

    let reader = server.create_key("shop", "reader");
    assert_eq!(codes(&["--key", &reader]), ["b"]);
    let file = server.cli(&["export", "--key", &reader]).expect(0).stdout;
    assert!(!file.contains("argon2"), "{file}");
    let copy = Server::start();
    assert_says(&import(&copy, file, &[]).expect(0).stderr, "had a password");
    assert_eq!(copy.get("/b").status, 404);
}

#[test]
fn export_shows_one_moment_while_links_change() {
    use std::io::{BufRead, BufReader};
    const MANY: usize = 5000;
    let server = Server::start();
    let padding = "x".repeat(400);
    let rows: String = (0..MANY).map(|n| format!("c{n},https://example.com/{padding}\n")).collect();
    import(&server, format!("code,url\n{rows}last,https://example.com/old\n"), &[]).expect(0);
    server.create(json!({"url": "https://example.com/old", "alias": "newest"}));

    // The pipe is left full, so the server is held far from the end of the export.
    let mut export =
        server.command(&["export"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(export.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().unwrap();
    server.admin("DELETE", "/api/v1/links/last").send().expect(204);
    let edit = json!({"url": "https://example.com/new"});
    server.admin("PATCH", "/api/v1/links/newest").json(&edit).send().expect(200);
    server.create(edit);
    let rest: Vec<String> = lines.collect();
    assert!(export.wait().unwrap().success());
    assert_eq!(rest.len(), MANY + 1);
    assert_eq!(rest.iter().filter(|line| line.contains("example.com/old")).count(), 2);
}
