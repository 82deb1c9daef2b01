//! Settings from variables and the TOML file, turned into the flags that they stand for.
//!
//! This works from clap's description of `serve`, so a new flag is a variable and a key at once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::error::ContextKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, ValueHint};

use super::UsageError;

const PREFIX: &str = "SHORTHOP_";
/// These belong to client commands, and are often set in the shell that also starts the server.
const CLIENT_VARIABLES: [&str; 2] = ["SHORTHOP_SERVER", "SHORTHOP_KEY"];

pub type Variables = BTreeMap<OsString, OsString>;

/// Lets a switch take `=false`, so that a flag can undo what a variable or the file turned on.
pub fn prepare(serve: Command) -> Command {
    serve.mut_args(|arg| match arg.get_action() {
        ArgAction::SetTrue => arg
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
            .hide_default_value(true),
        _ => arg,
    })
}

/// Returns the flags to add to `arguments` (which start at `serve`) for the settings that they leave out.
pub fn flags(
    serve: &Command,
    arguments: &[OsString],
    variables: &Variables,
) -> Result<Vec<OsString>, UsageError> {
    // Errors are left to the real parse, as a missing flag may yet come from a variable or the file.
    let lenient = serve.clone().ignore_errors(true);
    let Ok(given) = lenient.try_get_matches_from(arguments) else { return Ok(Vec::new()) };
    let variable = |arg: &Arg| variables.get(&OsString::from(variable_name(arg)));

    let named = variables.get(&OsString::from("SHORTHOP_CONFIG")).filter(|path| !path.is_empty());
    let path = given.get_one::<PathBuf>("config").cloned().or(named.map(PathBuf::from));
    let file = path.as_deref().map(SettingsFile::read).transpose()?.unwrap_or_default();
    file.refuse_unknown_keys(serve)?;

    let mut flags = Vec::new();
    for arg in settings(serve) {
        // A wrong value stops the start even when a flag or a variable overrides it.
        let from_file = file.flags(arg)?;
        let from_variable = match variable(arg) {
            Some(value) if !value.is_empty() => Some(variable_flags(arg, value)?),
            _ => None,
        };
        if given.value_source(arg.get_id().as_str()) != Some(ValueSource::CommandLine) {
            flags.extend(from_variable.unwrap_or(from_file));
        }
    }
    Ok(flags)
}

/// Returns the names of the `SHORTHOP_*` variables that mean nothing.
pub fn unknown_variables(serve: &Command, variables: &Variables) -> Vec<String> {
    let known: Vec<_> = settings(serve).map(variable_name).collect();
    let names = variables.keys().map(|name| name.to_string_lossy().into_owned());
    names
        .filter(|name| name.starts_with(PREFIX))
        .filter(|name| !known.contains(name) && !CLIENT_VARIABLES.contains(&name.as_str()))
        .collect()
}

fn settings(serve: &Command) -> impl Iterator<Item = &Arg> {
    serve.get_arguments().filter(|arg| arg.get_long().is_some_and(|long| long != "help"))
}

fn key_name(arg: &Arg) -> String {
    arg.get_long().unwrap_or_default().replace('-', "_")
}

fn variable_name(arg: &Arg) -> String {
    format!("{PREFIX}{}", key_name(arg).to_uppercase())
}

fn is_list(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Append)
}

fn variable_flags(arg: &Arg, value: &OsString) -> Result<Vec<OsString>, UsageError> {
    let values = match value.to_str() {
        Some(list) if is_list(arg) => {
            list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
        }
        _ => vec![value.clone()],
    };
    values.into_iter().map(|value| flag(arg, value, &variable_name(arg))).collect()
}

/// Returns `--name=value`, after parsing it alone so that an error can name the value's `origin`.
fn flag(arg: &Arg, value: OsString, origin: &str) -> Result<OsString, UsageError> {
    let long = arg.get_long().unwrap_or_default().to_owned();
    let mut flag = OsString::from(format!("--{long}="));
    flag.push(&value);
    let alone = Arg::new("value")
        .long(long)
        .ignore_case(arg.is_ignore_case_set())
        .value_delimiter(arg.get_value_delimiter())
        .value_parser(arg.get_value_parser().clone());
    let trial = Command::new("serve").no_binary_name(true).arg(alone);
    let Err(error) = trial.try_get_matches_from([&flag]) else { return Ok(flag) };
    // The value is not repeated, as it may hold a password.
    let cause = match (std::error::Error::source(&error), error.get(ContextKind::ValidValue)) {
        (Some(cause), _) => cause.to_string(),
        (None, Some(choices)) if !choices.to_string().is_empty() => format!("use one of {choices}"),
        _ => "see `shorthop serve --help`".to_owned(),
    };
    Err(UsageError(format!("invalid value for {origin}: {cause}")))
}

/// A settings file.
#[derive(Default)]
pub struct SettingsFile {
    path: PathBuf,
    table: toml::Table,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        let name = path.display();
        let text = std::fs::read_to_string(path).map_err(|error| {
            UsageError(format!("cannot read the settings file {name}: {error}"))
        })?;
        let table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            UsageError(format!("{name}, line {line}, is not valid TOML: {}", error.message()))
        })?;
        Ok(Self { path: path.to_owned(), table })
    }

    /// The data folder, if the file names one.
    pub fn data(&self) -> Option<PathBuf> {
        self.table.get("data")?.as_str().map(|path| self.resolve(path))
    }

    /// The cluster's first database, if the file names one.
    pub fn cluster(&self) -> Option<String> {
        self.table.get("cluster")?.as_str().map(String::from)
    }

    /// Resolves a path against the file's folder, so that it means the same in any working directory.
    fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    fn refuse_unknown_keys(&self, serve: &Command) -> Result<(), UsageError> {
        let known = |key: &str| key != "config" && settings(serve).any(|arg| key_name(arg) == key);
        let Some(key) = self.table.keys().find(|key| !known(key)) else { return Ok(()) };
        let respelled = key.replace('-', "_").to_lowercase();
        let hint = match known(&respelled) {
            true => format!("write it as {respelled}"),
            false => "keys are the flags of `shorthop serve --help`, with underscores".to_owned(),
        };
        Err(UsageError(format!("unknown key {key:?} in {}: {hint}", self.path.display())))
    }

    fn flags(&self, arg: &Arg) -> Result<Vec<OsString>, UsageError> {
        let key = key_name(arg);
        let origin = format!("{key} in {}", self.path.display());
        let values = match self.table.get(&key) {
            None => &[],
            Some(toml::Value::Array(items)) if is_list(arg) => items.as_slice(),
            Some(value) => std::slice::from_ref(value),
        };
        let one = |value: &toml::Value| match self.text(arg, value) {
            Some(text) => flag(arg, text, &origin),
            None => Err(UsageError(format!("{origin} takes one value, not a list, table or date"))),
        };
        values.iter().map(one).collect()
    }

    fn text(&self, arg: &Arg, value: &toml::Value) -> Option<OsString> {
        use ValueHint::{AnyPath, DirPath, FilePath};
        let is_path = matches!(arg.get_value_hint(), AnyPath | DirPath | FilePath);
        let is_on_off = arg.get_possible_values().iter().any(|choice| choice.get_name() == "off");
        Some(match value {
            toml::Value::String(path) if is_path && !["", "-"].contains(&path.as_str()) => {
                self.resolve(path).into()
            }
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.to_string().into(),
            toml::Value::Float(number) => number.to_string().into(),
            toml::Value::Boolean(on) if is_on_off => if *on { "on" } else { "off" }.into(),
            toml::Value::Boolean(on) => on.to_string().into(),
            _ => return None,
        })
    }
}
