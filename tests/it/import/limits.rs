//! Files past the limits, given to the real binary with 1 GiB of memory and little room to write.

use std::io::{Cursor, Write};
use std::os::unix::fs::FileExt;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::assert_says;
use crate::support::{BINARY, Ran, Server, find_program, isolated, run, skip};

const MIB: usize = 1 << 20;
const URL_CELL: &str = r#"<c t="inlineStr"><is><t>https://example.com/</t></is></c>"#;

#[track_caller]
fn start() -> Option<Server> {
    if find_program("prlimit").is_none() {
        skip("prlimit is not installed");
        return None;
    }
    Some(Server::start())
}

#[track_caller]
fn capped_import(server: &Server, content: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    std::fs::write(server.path("input"), content).unwrap();
    import_input(server, flags)
}

#[track_caller]
fn import_input(server: &Server, flags: &[&str]) -> Ran {
    let mut command = isolated("prlimit");
    command.args(["--as=1073741824", "--fsize=100000000", BINARY, "import", "input"]).args(flags);
    command.env("SHORTHOP_SERVER", server.url()).env("SHORTHOP_KEY", &server.key);
    run(command.current_dir(server.folder()))
}

#[track_caller]
fn assert_refused(server: &Server, content: impl AsRef<[u8]>, cause: &str) {
    assert_says(&capped_import(server, content, &[]).expect(1).stderr, cause);
}

/// The XML inside each part of a workbook.
#[derive(Default)]
struct Workbook {
    rows: String,
    strings: String,
    styles: String,
    more_sheets: String,
    other_part: String,
}

impl Workbook {
    fn zip(self) -> Vec<u8> {
        let Self { rows, strings, styles, more_sheets, other_part } = self;
        let refer = |kind, target| {
            let reference = format!(r#"Id="a" Type="x/relationships/{kind}" Target="{target}""#);
            format!("<Relationships><Relationship {reference}/></Relationships>")
        };
        let sheets = format!(r#"<sheets><sheet name="a" id="a"/>{more_sheets}</sheets>"#);
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, xml) in [
            ("_rels/.rels", refer("officeDocument", "xl/workbook.xml")),
            ("xl/_rels/workbook.xml.rels", refer("worksheet", "worksheets/a.xml")),
            ("xl/workbook.xml", format!("<workbook>{sheets}</workbook>")),
            (
                "xl/worksheets/a.xml",
                format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
            ),
            ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
            ("xl/styles.xml", format!("<styleSheet>{styles}</styleSheet>")),
            ("xl/theme/theme1.xml", other_part),
        ] {
            zip.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
            zip.write_all(xml.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }
}

fn with_rows(rows: String) -> Workbook {
    Workbook { rows, ..Workbook::default() }
}

fn number_format(code: &str) -> String {
    let format = format!(r#"<numFmt numFmtId="200" formatCode="{code}"/>"#);
    format!(r#"<numFmts>{format}</numFmts><cellXfs><xf numFmtId="200"/></cellXfs>"#)
}

#[test]
fn a_workbook_with_an_outsize_piece_is_refused() {
    let Some(server) = start() else { return };
    let number = || with_rows("<row><c s=\"0\"><v>7</v></c></row>".into());
    let long_cell = |text: String| with_rows(format!("<row><c><is>{text}</is></c></row>"));
    for (workbook, cause) in [
        (Workbook { styles: number_format(&"0".repeat(70_000)), ..number() }, "number format"),
        (
            Workbook { strings: format!("<si><t>{}</t></si>", "a".repeat(2 * MIB)), ..number() },
            "a cell longer than 1 MiB",
        ),
        (long_cell(format!("<r><t>{}</t></r>", "a".repeat(1000)).repeat(2000)), "a cell longer"),
        (long_cell(format!("<t><![CDATA[{}]]></t>", "</c>".repeat(MIB / 2))), "a cell longer"),
        (with_rows(format!("<!--{}-->", " ".repeat(2 * MIB))), "a tag or text longer"),
        (with_rows("<a>".repeat(1000)), "nested more than 128"),
        (Workbook { more_sheets: "<sheet/>".repeat(1000), ..number() }, "1000 sheets"),
    ] {
        assert_refused(&server, workbook.zip(), cause);
    }
}

#[test]
fn a_small_workbook_cannot_unpack_to_a_large_one() {
    let Some(server) = start() else { return };
    let strings = format!("<si><t>{}</t></si>", "a".repeat(32_000));
    let rows = r#"<row><c t="s"><v>0</v></c></row>"#.repeat(10_000);
    assert_refused(&server, Workbook { strings, ..with_rows(rows) }.zip(), "text is larger than");

    let sparse = r#"<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>"#;
    let wide: String = (1..9000).map(|row| format!(r#"<c r="XFD{row}"><v>1</v></c>"#)).collect();
    assert_refused(&server, with_rows(wide + sparse).zip(), "text is larger than");

    let more_sheets = r#"<sheet name="b" id="a"/>"#.repeat(999);
    let rows = format!(
        "<!--{}-->",
        std::iter::repeat_with(fastrand::alphanumeric).take(50_000).collect::<String>()
    );
    assert_refused(&server, Workbook { more_sheets, ..with_rows(rows) }.zip(), "too many parts");

    // The zip file's directory says that its first part has 400 MB.
    let mut bomb = Workbook::default().zip();
    let entry = memchr::memmem::find(&bomb, b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&400_000_000_u32.to_le_bytes());
    assert_refused(&server, bomb, "32 MiB of XML");
}

/// The three records that end a zip64 file, when they start at `at`.
fn zip64_end(at: u64, parts: u64, directory_start: u64) -> Vec<u8> {
    let numbers = [parts, parts, at - directory_start, directory_start].map(u64::to_le_bytes);
    let record = [b"PK\x06\x06", &44_u64.to_le_bytes()[..], &[45, 0, 45, 0], &[0; 8]].concat();
    let locator = [b"PK\x06\x07", &[0; 4][..], &at.to_le_bytes(), &[1, 0, 0, 0]].concat();
    let end = [b"PK\x05\x06", &[0; 4][..], &[0xff; 12], &[0; 2]].concat();
    [record, numbers.concat(), locator, end].concat()
}

#[test]
fn a_zip_directory_past_the_limit_is_refused_whether_it_is_real_or_only_stated() {
    let Some(server) = start() else { return };
    let cause = "zip directory larger than 4 MiB";
    let mut workbook = with_rows(format!("<row>{URL_CELL}</row>")).zip();
    let mut zip = ZipWriter::new_append(Cursor::new(workbook.clone())).unwrap();
    for part in 0..80 {
        let name = format!("{part}{}", "a".repeat(60_000));
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
    }
    assert_refused(&server, zip.finish().unwrap().into_inner(), cause);

    let find = |magic: &[u8]| memchr::memmem::find(&workbook, magic).unwrap() as u64;
    let (directory, end) = (find(b"PK\x01\x02"), find(b"PK\x05\x06"));
    workbook.truncate(end as usize);
    let honest = [workbook, zip64_end(end, 7, directory)].concat();
    assert_says(&capped_import(&server, honest, &[]).expect(0).stdout, "1 created");

    // The file is sparse.
    let file = std::fs::File::options().write(true).open(server.path("input")).unwrap();
    file.write_all_at(&zip64_end(1 << 30, 10_000_000, 1 << 29), 1 << 30).unwrap();
    assert_says(&import_input(&server, &[]).expect(1).stderr, cause);
}

#[test]
fn a_file_with_too_many_roots_or_wildcards_is_refused() {
    let Some(server) = start() else { return };
    let lines = |line: fn(usize) -> String| (0..=100_000).map(line).collect::<String>();
    let wildcards =
        lines(|number| format!("https://d{}.test/w{number}/* https://example.com/\n", number % 20));
    assert_refused(&server, wildcards, "more than 100000 wildcard rules");
    let roots = lines(|number| format!("https://d{number}.test/,https://example.com/\n"));
    assert_refused(&server, format!("short url,long url\n{roots}"), "more than 100000 domains");
}

#[test]
fn odd_workbooks_within_the_limits_are_read() {
    let Some(server) = start() else { return };
    let rows = format!(r#"<row>{URL_CELL}</row><row r="1048576">{URL_CELL}</row>"#);
    let sparse = Workbook { other_part: "<".repeat(2 * MIB), ..with_rows(rows) };
    assert_says(&capped_import(&server, sparse.zip(), &[]).expect(0).stdout, "1 created, 1 unch");

    let dates = ["1e300", "-1e300", "NaN", "inf", "1e15"];
    let dates = dates.map(|days| format!(r#"<row><c s="0"><v>{days}</v></c></row>"#)).concat();
    let rows = format!("<row>{URL_CELL}</row>{dates}");
    let workbook = Workbook { styles: number_format("yyyy-mm-dd"), ..with_rows(rows) };
    assert_says(&capped_import(&server, workbook.zip(), &[]).expect(1).stdout, "5 bad");
}

#[test]
fn text_with_an_endless_piece_is_refused() {
    let Some(server) = start() else { return };
    let (long, link) = ("a".repeat(4 * MIB + MIB / 4), r#"{"url":"https://example.com/""#);
    let keys: String = (0..2000).map(|key| format!(r#","k{key}":1"#)).collect();
    let short_urls: String = (0..2000).map(|code| format!("s.test/{code} ")).collect();
    for (text, cause) in [
        (format!("url\n{long}"), "longer than 4 MiB"),
        (format!("{link}}}\n{long}"), "longer than 4 MiB"),
        (format!("{{\"links\":\n[\"{long}\"]}}"), "line 2: a JSON value is longer than 4 MiB"),
        (format!("{{\"{}\":1}}", &long[..70_000]), "keys"),
        (format!("{link}}}\n{link}{keys}}}"), "more than 1000 keys"),
        ("{\"a\":".repeat(1000), "recursion limit"),
        (format!("map $uri $to {{\n{}", "a{".repeat(1000)), "nested more than 128"),
        (format!("long url,custom links\nhttps://example.com/,{short_urls}"), "1000 short URLs"),
    ] {
        assert_refused(&server, text, cause);
    }
}

#[test]
fn deep_or_dense_text_costs_no_more_than_its_length() {
    let Some(server) = start() else { return };
    let link = r#"{"url":"https://example.com/""#;
    let nested = format!("{}1{}", r#"{"meta":"#.repeat(50_000), "}".repeat(50_000));
    for text in [
        format!("{link}}}\n{link},\"meta\":{nested}}}"),
        format!("map $uri $to {{\n/a https://example.com/;\n}}\n{}", "a{}".repeat(200_000)),
        format!("/b/* https://example.com/:splat\n/c /d\n/e /f\n{}a /g", "/".repeat(MIB)),
    ] {
        let ran = capped_import(&server, text, &["--skip-bad"]).expect(0);
        assert_says(&ran.stdout, "1 created");
    }
}

#[test]
fn a_file_with_too_many_rows_is_refused() {
    let Some(server) = start() else { return };
    let lines = "url\nhttps://a.test/\n\nhttps://b.test/\n\nhttps://c.test/\n";
    let one_line = r#"["https://a.test/","https://b.test/","https://c.test/"]"#;
    for text in [lines, one_line] {
        let ran = capped_import(&server, text, &["--max-rows", "2"]).expect(1);
        assert_says(&ran.stderr, "more than 2 rows");
        capped_import(&server, text, &["--max-rows", "3", "--dry-run"]).expect(0);
    }
    assert!(super::exported(&server, &[]).is_empty());
}
