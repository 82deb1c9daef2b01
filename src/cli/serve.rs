//! `shorthop serve`.

pub fn run(_settings: super::settings::Settings) -> anyhow::Result<()> {
    anyhow::bail!("serve is not built yet")
}
