//! What the readers make of a file, with no server: above all, what they refuse to guess.

use serde_json::{Value, json};
use shorthop::transfer::{
    DateOrder, FileItem, ImportFile, ItemHandler, Origin, ReadError, ReadOptions,
};

use super::{assert_links, assert_says};

#[derive(Debug, Default)]
pub struct Read {
    pub links: Vec<Value>,
    pub patterns: Vec<Value>,
    pub bad: Vec<(u64, String)>,
    pub warnings: String,
}

impl ItemHandler for Read {
    fn item(
        &mut self,
        Origin { line, .. }: Origin<'_>,
        item: FileItem<'_>,
    ) -> Result<(), ReadError> {
        match item {
            FileItem::Link(row, _) => self.links.push(json!(row)),
            FileItem::Root(row, _) => self.links.push(json!({"root": row.url})),
            FileItem::Pattern(found) => self.patterns.push(json!(found.pattern)),
            FileItem::Host { host, .. } => self.links.push(json!({"host": host})),
            FileItem::Bad(cause, _) => self.bad.push((line, cause)),
        }
        Ok(())
    }

    fn warn(&mut self, _: Option<u64>, text: &str) {
        self.warnings += text;
    }
}

pub fn try_read(content: impl AsRef<[u8]>, options: ReadOptions) -> Result<Read, String> {
    let mut read = Read::default();
    let outcome =
        ImportFile::from_stream(content.as_ref(), options).and_then(|s| s.read(&mut read));
    outcome.map(|()| read).map_err(|error| error.to_string())
}

#[track_caller]
pub fn read(content: impl AsRef<[u8]>) -> Read {
    try_read(content, ReadOptions::default()).unwrap()
}

#[track_caller]
pub fn refusal(content: impl AsRef<[u8]>) -> String {
    try_read(content, ReadOptions::default()).unwrap_err()
}

#[track_caller]
pub fn assert_bad(content: &str, expected: &[(u64, &str)]) {
    let bad = read(content).bad;
    assert_eq!(bad.len(), expected.len(), "{bad:#?}");
    for ((line, cause), (expected_line, part)) in bad.iter().zip(expected) {
        assert_eq!(line, expected_line, "{cause}");
        assert_says(cause, part);
    }
}

#[test]
fn an_unquoted_comma_is_a_bad_row_even_when_the_last_cell_is_empty() {
    let file = "code,url,title\r\n\r\na,https://example.com/?p=1,2,T\r\nb,https://example.com/,\"two\r\nlines\"\r\n\
                c,https://example.com/?p=1,2,\r\n";
    assert_bad(file, &[(3, "4 cells"), (6, "4 cells")]);
}

#[test]
fn a_stray_quote_never_swallows_rows_unnoticed() {
    let closed_later =
        "code,url,title\na,https://example.com/a,\"big\nb,https://example.com/b,6\" pipe\n";
    assert_bad(closed_later, &[(2, "quote")]);
    assert_says(&refusal("code,url\na,\"https://example.com/cut-sh"), "never closed");
}

#[test]
fn pairs_are_a_table_only_if_every_row_is_one() {
    for separator in [",", ";", "\t", "|", " "] {
        let links =
            read(format!("https://example.com/a{separator}007\nhttps://example.com/b{separator}x"))
                .links;
        assert_links(
            &links,
            json!([{"url": "https://example.com/a", "alias": "007"}, {"alias": "x"}]),
        );
    }
    let list =
        read("https://example.com/?p=1,2\nhttps://example.com/?p=3,4\nhttps://example.com/\n");
    assert_eq!(list.links[0], json!({"url": "https://example.com/?p=1,2", "if_exists": "reuse"}));
    assert_says(&list.warnings, "whole line");
    assert_says(
        &refusal("https://example.com/a,a,A\nhttps://example.com/b,b,B\n"),
        "--format list",
    );
}

#[test]
fn what_may_surprise_is_warned_of() {
    for (file, warning) in [
        ("https://example.com/long,https://s.example/a\n", "taken as the short one"),
        ("code,url\n,https://example.com/\n", "generated"),
        ("from,to\n/a/,https://example.com/\n", "ends in a slash"),
        ("code,url\n1.23E+11,https://example.com/\n", "rounded"),
    ] {
        assert_says(&read(file).warnings, warning);
    }
}

#[test]
fn a_first_line_without_a_scheme_is_a_row_and_not_a_title() {
    assert_eq!(read("example.com/a\nhttps://example.com/b\n").links.len(), 2);
    assert_eq!(read("My links\n\nhttps://example.com/b\n").links.len(), 1);
}

#[test]
fn one_late_date_settles_the_order_of_its_column() {
    let file = "url,created\nhttps://example.com/a,01/02/2024\n";
    assert_says(
        &refusal(file),
        "line 2: is the day or the month first in \"01/02/2024\"? Say with --date-order",
    );
    let settled = read(format!("{file}https://example.com/b,13/02/2024\n"));
    assert_eq!(settled.links[0]["created_at"], "2024-02-01T00:00:00Z");
    let mixed =
        format!("{file}https://example.com/b,13/02/2024\nhttps://example.com/c,02/13/2024\n");
    assert_says(&refusal(&mixed), "--date-order");
    let told =
        try_read(mixed, ReadOptions { date_order: Some(DateOrder::Mdy), ..ReadOptions::default() })
            .unwrap();
    assert_eq!(told.links[0]["created_at"], "2024-01-02T00:00:00Z");
    assert_eq!(told.bad[0].0, 3);
}

#[test]
fn columns_that_could_be_confused_are_asked_about() {
    let file = "original url,new url\nhttps://s.example/a,https://example.com/\n";
    assert_says(&refusal(file), "--url-column");
    let (url_column, code_column) = (Some("New URL".into()), Some("original_url".into()));
    let told =
        try_read(file, ReadOptions { url_column, code_column, ..ReadOptions::default() }).unwrap();
    assert_links(
        &told.links,
        json!([{"domain": "s.example", "alias": "a", "url": "https://example.com/"}]),
    );
    assert_says(&read("id,url\n7,https://example.com/\n").warnings, "--code-column");
    assert_bad("short url,code,url\ns.example/a,b,https://example.com/\n", &[(2, "--code-column")]);
}

#[test]
fn a_list_of_redirects_may_call_its_status_a_code() {
    let file = "source,target,regex,code\n/a/,https://example.com/,0,301\n/b.*,https://example.com/,1,301\n";
    assert_links(&read(file).links, json!([{"alias": "a/", "redirect_status": 301}]));
    assert_links(&read(file).patterns, json!([{"regex": "^/b.*", "redirect_status": 301}]));
}

#[test]
fn a_relative_target_needs_a_base() {
    assert_bad("/old /new?a=b\n", &[(1, "--target-base")]);
    let options = ReadOptions {
        target_base: "https://example.com/x/".parse().ok(),
        ..ReadOptions::default()
    };
    let links = try_read("/old /new?a=b\n/ /home\n", options).unwrap().links;
    assert_links(
        &links,
        json!([{"url": "https://example.com/new?a=b"}, {"root": "https://example.com/home"}]),
    );
}

#[test]
fn nginx_configuration_gives_only_the_entries_of_its_path_maps() {
    let config = "map_hash_max_size 4096;\nmap $http_upgrade $up { default upgrade; '' close; }\n\
                  map $host$request_uri $to {\n  s.example/caf%C3%A9\n    https://example.com/$is_args$args;\n\
                  /v https://example.com/$arg_v;\n  /w https://example.com/w\n  /x https://example.com/x;\n\
                  include more.map;\n}\nserver { root /srv; if ($to) { return 301 $to; } }\n";
    let link = json!([{"domain": "s.example", "alias": "café", "url": "https://example.com/", "forward_query": true}]);
    assert_links(&read(config).links, link);
    assert_bad(config, &[(6, "variable"), (7, "semicolon"), (9, "more.map")]);
    assert_says(&refusal("map $uri $to {\n/a https://example.com/;\n"), "cut short");
}

#[test]
fn json_is_read_in_each_of_its_shapes() {
    let link = "{\"code\": 7, \"url\": \"https://example.com/\", \"tags\": [\"a,b\"]}";
    let tall = link.replace(", \"", ",\n\"");
    for file in [
        format!("{link}\n\n{link}\n"),
        format!("{tall}\n{tall}\n"),
        format!("[{tall}, {link}]"),
        format!("{{\"data\": [{link}]}}\n{{\"data\": [{link}]}}"),
        format!("{{\"errors\": [1], \"mine\": {{\"all\": [{link}, {link}]}}}}"),
        format!("{{\"links\": {{\"link_1\": {link}, \"link_2\": {link}}}}}"),
    ] {
        let expected = json!({"url": "https://example.com/", "alias": "7", "tags": ["a,b"]});
        assert_eq!(read(&file).links, [expected.clone(), expected], "{file}");
    }
    assert_bad(
        &format!("{link}\n{{\"code\": \"a\"}}\n{{\"url\": \n"),
        &[(2, "no URL"), (3, "JSON")],
    );
    assert_says(&refusal(format!("[{link},\n{link}")), "line 2: not valid JSON");
    assert_says(&read(format!("{{\"total\": 60, \"data\": [{link}]}}")).warnings, "1 of 60");
}

#[test]
fn shlink_api_pages_keep_their_limits() {
    let page = r#"{"shortUrls": {"data": [{"shortCode": "a", "shortUrl": "https://s.example/a",
        "longUrl": "https://example.com/", "forwardQuery": false, "visitsSummary": {"total": 3},
        "meta": {"validSince": null, "validUntil": "2030-01-01T00:00:00+00:00", "maxVisits": 9}}]}}"#;
    let link = json!([{"clicks": 3, "max_clicks": 9, "expires_at": "2030-01-01T00:00:00Z", "forward_query": null}]);
    assert_links(&read(page).links, link);
}

#[test]
fn a_file_in_two_encodings_names_the_line() {
    let file =
        [&b"code,url\ncaf\xc3\xa9,https://example.com/\n"[..], b"th\xe9,https://example.com/\n"];
    assert_says(&refusal(file.concat()), "line 3: not UTF-8");
}

#[test]
fn a_workbook_keeps_what_its_cells_show() {
    use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    let sheet = workbook.add_worksheet().set_name("Links").unwrap();
    let day = ExcelDateTime::parse_from_str("2024-02-01T09:30:00").unwrap();
    let as_date = Format::new().set_num_format("dd/mm/yyyy");
    sheet
        .write(0, 1, "Our links")
        .unwrap()
        .write_row(2, 1, ["Code", "URL", "Created", "Clicks"])
        .unwrap();
    sheet.write_with_format(3, 1, 7, &Format::new().set_num_format("000")).unwrap();
    sheet.write_column(3, 2, ["https://example.com/?p=1,2", "https://example.com/"]).unwrap();
    sheet.write_with_format(3, 3, &day, &as_date).unwrap().write(3, 4, 1234).unwrap();
    sheet.write_with_format(4, 1, ExcelDateTime::from_ymd(2024, 3, 1).unwrap(), &as_date).unwrap();
    let one_sheet = read(workbook.save_to_buffer().unwrap());
    let link = json!({"alias": "007", "url": "https://example.com/?p=1,2", "clicks": 1234,
                      "created_at": "2024-02-01T09:30:00Z"});
    assert_eq!((one_sheet.links, one_sheet.bad[0].0), (vec![link], 5));

    workbook
        .add_worksheet()
        .set_name("More")
        .unwrap()
        .write(0, 0, "https://example.com/more")
        .unwrap();
    let two_sheets = workbook.save_to_buffer().unwrap();
    assert_says(&refusal(&two_sheets), "--sheet");
    let chosen =
        try_read(two_sheets, ReadOptions { sheet: Some("more".into()), ..ReadOptions::default() });
    assert_links(&chosen.unwrap().links, json!([{"url": "https://example.com/more"}]));
}
