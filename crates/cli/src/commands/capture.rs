use std::path::PathBuf;

use anyhow::Result;
use dissensus::model::Site;
use dissensus::store::check_output;
use dissensus::views::{Pooling, capture_to_file};
use serde_json::json;

use super::Outcome;
use crate::inputs::OnPrompts;
use crate::progress::meter;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: OnPrompts,
    /// Such as blocks.3.hook_resid_post or logits; blocks.*.… stands for every block
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
    site: Vec<String>,
    /// How a prompt's tokens become rows
    #[arg(long, value_enum, default_value = "none")]
    pool: Pool,
    /// The file to write
    #[arg(long, value_name = "F.safetensors")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pool {
    /// A row for each token, with the tensors ids and indptr
    None,
    /// The mean, leaving out the first position and special tokens
    Mean,
    /// The last position
    Last,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    // A misspelt site should not cost a download.
    Site::named(&args.site, 1)?;
    let (model, prompts) = args.input.open()?;
    check_output(&args.out, model.files().iter().chain([&args.input.prompts]))?;
    let sites = Site::named(&args.site, model.config().blocks())?;
    let pooling = match args.pool {
        Pool::None => Pooling::None,
        Pool::Mean => Pooling::Mean,
        Pool::Last => Pooling::Last,
    };
    let rows = capture_to_file(&model, &prompts, &sites, pooling, &args.out, meter())?;
    let names: Vec<String> = sites.iter().map(Site::to_string).collect();
    let json = json!({"out": args.out.to_string_lossy(), "prompts": prompts.ids().len(), "rows": rows, "sites": names});
    Ok(Outcome::new(vec![format!("Wrote {rows} rows for each site to {}", args.out.display())], json))
}
