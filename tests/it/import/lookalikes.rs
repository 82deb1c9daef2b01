//! Files that look like one thing and are another: each is read rightly, refused or warned of.

use serde_json::json;
use shorthop::transfer::ReadOptions;

use super::reading::{Read, assert_bad, read, refusal, try_read};
use super::{assert_links, assert_says};

#[track_caller]
fn read_columns(file: &str, url: Option<&str>, code: Option<&str>) -> Read {
    let (url_column, code_column) = (url.map(String::from), code.map(String::from));
    try_read(file, ReadOptions { url_column, code_column, ..ReadOptions::default() }).unwrap()
}

#[test]
fn a_code_with_a_dot_does_not_become_a_domain() {
    let file = "menu.pdf,https://example.com/menu\njane.doe,https://example.com/jane\n";
    assert_says(&refusal(file), "--format cloudflare");
    assert_eq!(read(format!("code,url\n{file}")).links[0]["alias"], "menu.pdf");
    let rules = read("s.example,https://example.com/\ns.example/a,https://example.com/a\n");
    assert_links(&rules.links, json!([{"root": "https://example.com/"}, {"alias": "a"}]));
}

#[test]
fn the_numbers_of_a_list_are_no_codes() {
    for (first, second) in [("1.", "2."), ("1)", "2)"), ("-", "-"), ("menu:", "sale:")] {
        let file = format!("{first} https://example.com/a\n{second} https://example.com/b\n");
        assert_says(&refusal(file), "add a header");
    }
}

#[test]
fn a_comment_among_pairs_does_not_make_them_a_list() {
    let links = read("https://example.com/a,a\n# autumn\nhttps://example.com/b,b\n").links;
    assert_links(&links, json!([{"alias": "a"}, {"alias": "b"}]));
}

#[test]
fn a_spreadsheet_error_is_no_comment() {
    assert_bad("a,https://example.com/a\n#REF!,https://example.com/b\n", &[(2, "#REF!")]);
}

#[test]
fn a_wider_header_further_down_does_not_make_a_title_of_the_links_above() {
    let file = "code,url\na,https://example.com/a\n\ncode,url,title\nb,https://example.com/b,B\n";
    assert_links(&read(file).links, json!([{"alias": "a"}]));
    assert_bad(file, &[(4, "3 cells"), (5, "3 cells")]);
}

#[test]
fn a_remark_in_brackets_tells_columns_apart() {
    let file = "Link (short),Link (long)\nhttps://s.example/a,https://example.com/b\n";
    assert_says(&refusal(file), "--url-column");
    let links = read_columns(file, Some("link (long)"), None).links;
    assert_links(&links, json!([{"url": "https://example.com/b", "alias": "a"}]));
}

#[test]
fn a_code_column_may_hold_short_urls_without_a_scheme() {
    let file = "Printed,url\ns.example/a,https://example.com/\n/v1.x/a,https://example.com/\n";
    let told = read_columns(file, None, Some("Printed"));
    let links = json!([{"domain": "s.example", "alias": "a"}, {"domain": null, "alias": "v1.x/a"}]);
    assert_links(&told.links, links);
    assert_says(&told.warnings, "taken as its domain");
    let beside_a_domain = read("domain,code,url\ns.example,v1.x/a,https://example.com/\n");
    assert_eq!(beside_a_domain.links[0]["alias"], "v1.x/a");
}

#[test]
fn zeros_that_were_kept_from_a_spreadsheet_survive() {
    assert_eq!(read("code,url\n=\"007\",https://example.com/\n").links[0]["alias"], "007");
}

#[test]
fn an_export_whose_zeros_a_spreadsheet_dropped_is_caught() {
    let file = "code,short_url,url,redirect_status,forward_path,key_id\n\
                7,https://s.example/007,https://example.com/,302,FALSE,1\n\
                new,https://s.example/old,https://example.com/,302,FALSE,1\n";
    assert_bad(file, &[(2, "--code-column")]);
    assert_says(&read(file).warnings, "short_url has another");
    let restored = read_columns(file, None, Some("short_url")).links;
    assert_links(&restored, json!([{"alias": "007"}, {"alias": "old"}]));
}

#[test]
fn a_reading_that_may_be_the_wrong_one_is_warned_of() {
    for (file, warning) in [
        ("https://example.com/?at=48.85,2.35\nhttps://example.com/?at=1,2\n", "--format list"),
        ("https://example.com/long\thttps://s.example/a\n", "taken as the short one"),
        ("url,source\nhttps://example.com/,newsletter\n", "\"source\" as the code"),
        ("address,url\n1 High Street,https://example.com/\n", "\"address\" as the code"),
        ("url,title\nhttps://example.com/?p=1,2,\nhttps://example.com/?p=3,4,\n", "one more cell"),
        ("code,url\n'007,https://example.com/\n", "apostrophe"),
        ("code,url\nNULL,https://example.com/\n", "NULL"),
        ("code,url\ncaf\u{fffd},https://example.com/\n", "wrong encoding"),
        (
            r#"[{"url": "https://example.com/"}, {"code": "b", "url": "https://example.com/"}]"#,
            "no code",
        ),
        (
            r#"{"data": ["https://example.com/"], "meta": {"links": ["https://example.com/2"]}}"#,
            "as well as",
        ),
    ] {
        assert_says(&read(file).warnings, warning);
    }
    assert_eq!(read("https://example.com/a,007\nhttps://example.com/b,x\n").warnings, "");
}

#[test]
fn an_object_without_a_url_is_bad_even_at_the_start_of_its_list() {
    let file =
        "{\"items\": [\n{\"code\": \"a\"},\n{\"code\": \"b\", \"url\": \"https://example.com/\"}]}";
    assert_bad(file, &[(2, "no URL")]);
}

#[test]
fn a_zone_of_unknown_name_is_not_read_as_utc() {
    let file = |zone| format!("url;created\nhttps://example.com/;Thu, 15 Aug 2024 19:03:56 {zone}");
    assert_bad(&file("CEST"), &[(2, "not a date")]);
    assert_eq!(read(file("EDT")).links[0]["created_at"], "2024-08-15T23:03:56Z");
    assert_eq!(read(file("+0200 (CEST)")).links[0]["created_at"], "2024-08-15T17:03:56Z");
}

#[test]
fn what_a_database_writes_for_nothing_is_nothing() {
    let file = "code,url,created,expires\na,https://example.com/,0001-01-01T00:00:00Z,9999-12-31 23:59:59\nb,NULL,,\n";
    assert_eq!(read(file).links, [json!({"url": "https://example.com/", "alias": "a"})]);
    assert_bad(file, &[(3, "no URL")]);
}

#[test]
fn stars_or_a_digest_do_not_become_the_password() {
    for cell in ["********", "5f4dcc3b5aa765d61d8327deb882cf99"] {
        let links = read(format!("code,url,password\na,https://example.com/,{cell}\n")).links;
        assert_links(&links, json!([{"password": null, "active": false}]));
    }
}

#[test]
fn a_closed_row_does_not_open_a_root() {
    assert_bad(
        "short url,url,active\nhttps://s.example/,https://example.com/,no\n",
        &[(2, "root")],
    );
}
