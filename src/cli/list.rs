//! `rowgauge list`

use rowgauge_io::db::Engine;
use strum::{EnumMessage, VariantArray};

use crate::dataset::BUILT_IN;
use crate::job::{JobName, Need, Strategy};

const INDENT: usize = 18;

fn line(name: &str, text: &str) -> String {
    let (first, rest) = (format!("  {name:<0$} ", INDENT - 3), " ".repeat(INDENT));
    if first.len() > INDENT {
        return format!("  {name}\n{}", line("", text));
    }
    textwrap::fill(text, textwrap::Options::new(100).initial_indent(&first).subsequent_indent(&rest)) + "\n"
}

fn strategy(strategy: &Strategy) -> String {
    let engines = Engine::ALL;
    let able: Vec<_> =
        engines.iter().filter(|&&engine| strategy.missing_on(engine).is_none()).map(Engine::to_string).collect();
    let notes = [
        (able.len() < engines.len()).then(|| format!(" On {}.", able.join(" and "))),
        strategy.needs(Need::Workers).then(|| " With --workers.".to_owned()),
        strategy.needs(Need::Redis).then(|| " With --redis.".to_owned()),
    ];
    line(&strategy.name, &notes.into_iter().flatten().fold(strategy.does.clone(), |text, note| text + &note))
}

pub fn render() -> String {
    let job = |job: &JobName| {
        let about = job.get_documentation().unwrap_or_default().trim_end_matches('.');
        format!("Job {job}: {about}\n{}\n", job.job().strategies().iter().map(strategy).collect::<String>())
    };
    // Each spec opens with a comment that says what it is.
    let dataset = |(name, spec): &(&str, &str)| {
        line(name, &spec.lines().map_while(|line| line.strip_prefix("# ")).collect::<Vec<_>>().join(" "))
    };
    format!(
        "{}Datasets\n{}",
        JobName::VARIANTS.iter().map(job).collect::<String>(),
        BUILT_IN.iter().map(dataset).collect::<String>()
    )
}
