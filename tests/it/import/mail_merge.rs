//! A link for each person.

use std::collections::BTreeSet;

use super::{assert_says, exported, import};
use crate::support::Server;

const FLAGS: [&str; 7] =
    ["--distinct", "--code-length", "16", "--tag", "spring", "--output", "out.csv"];

fn output(server: &Server) -> Vec<Vec<String>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).from_path(server.path("out.csv")).unwrap();
    reader.records().map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn each_row_keeps_its_own_link_and_its_columns_however_often_it_is_imported() {
    let server = Server::start();
    let [ann, bob] = [
        "a@mail.example,https://example.com/,=1+1,1\n",
        "b@mail.example,https://example.com/,ok,1\n",
    ];
    let header = "email,url,result,max clicks\n";
    import(&server, [header, ann, bob, bob].concat(), &FLAGS).expect(0);
    let first = output(&server);
    assert_eq!(
        first[0],
        ["line", "url", "short_url", "result", "email", "result (input)", "max clicks"]
    );
    assert_eq!(first[1][3..], ["created", "a@mail.example", "'=1+1", "1"]);
    assert_eq!(BTreeSet::from_iter(first[1..].iter().map(|row| &row[2])).len(), 3);
    for link in exported(&server, &[]) {
        assert_eq!(
            (link["code"].as_str().unwrap().len(), &link["tags"][0]),
            (16, &"spring".into())
        );
    }
    server.get(first[1][2].strip_prefix(&server.url()).unwrap()).expect(302);

    let more = [
        header,
        "c@mail.example,https://example.com/,,1\n",
        bob,
        ann,
        "d@mail.example,nowhere,,\n",
    ]
    .concat();
    let again = import(&server, &more, &[&FLAGS[..], &["--skip-bad"]].concat()).expect(0);
    assert_says(&again.stdout, "1 created, 2 unchanged, 1 bad");
    let second = output(&server);
    assert_eq!([&second[2][2], &second[3][2]], [&first[2][2], &first[1][2]]);
    assert_eq!(second[4][3..5], ["bad", "d@mail.example"]);
    let autumn = import(
        &server,
        [header, ann].concat(),
        &["--distinct", "--code-length", "16", "--tag", "autumn"],
    );
    assert_says(&autumn.stdout, "1 created");
}
