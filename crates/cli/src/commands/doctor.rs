use crate::self_check::{Check, self_check};
use anyhow::{Result, anyhow};
use dissensus::model::{DeviceChoice, Dtype, Placement};
use dissensus::store::{Cache, readable};
use dissensus::tch::Device;
use dissensus::tensor::{Libtorch, Nvrtc, available_memory, has_native_bf16};
use serde_json::json;

use super::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The device to check against the CPU: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// f32, bf16, or auto for the one that weights in bf16 would get [default: both]
    #[arg(long)]
    dtype: Option<Dtype>,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let (libtorch, version) = (Libtorch::probe(), dissensus_build::LIBTORCH_VERSION);
    let folder =
        libtorch.folder.as_ref().map_or("an unknown folder".into(), |folder| folder.display().to_string());
    let cache = Cache::standard()
        .map_or_else(|error| error.to_string(), |cache| cache.folder().display().to_string());
    let memory = |device| {
        available_memory(device).map_or("an unknown size".into(), |bytes| readable(bytes).to_string())
    };
    let (nvrtc, has_bf16) = (Nvrtc::probe(), has_native_bf16(Device::Cpu));
    let lines = vec![
        format!("dissensus  {}", env!("CARGO_PKG_VERSION")),
        format!("libtorch   {version}, in {folder}"),
        format!(
            "CPU        {} threads, {} available, {} bf16",
            libtorch.threads,
            memory(Device::Cpu),
            if has_bf16 { "with native" } else { "without native" }
        ),
        format!(
            "CUDA       {}, {} GPUs{}",
            if libtorch.cuda_linked { "linked" } else { "not linked" },
            libtorch.gpus,
            (0..libtorch.gpus).map(|gpu| format!(", {} free", memory(Device::Cuda(gpu)))).collect::<String>()
        ),
        match &nvrtc {
            Nvrtc::Absent => "NVRTC      absent".into(),
            Nvrtc::Compiles => "NVRTC      compiles".into(),
            Nvrtc::Fails(reason) => {
                format!("NVRTC      fails with {reason}, and so would some kernels on a GPU")
            }
        },
        format!("cache      {cache}"),
    ];
    let json = json!({
        "libtorch": version,
        "libtorch_folder": folder,
        "cuda_linked": libtorch.cuda_linked,
        "gpus": libtorch.gpus,
        "gpu_memory": (0..libtorch.gpus).map(|gpu| available_memory(Device::Cuda(gpu))).collect::<Vec<_>>(),
        "nvrtc": nvrtc,
        "cudnn_attention": libtorch.cudnn_attention,
        "native_bf16": has_bf16,
        "threads": libtorch.threads,
        "cache": cache,
        "checks": {},
    });
    // The set-up is shown even if the device is missing, since that is when it is needed.
    let mut outcome = Outcome::new(lines, json);
    let dtypes = args.dtype.map_or(vec![Dtype::F32, Dtype::Bf16], |dtype| vec![dtype]);
    outcome.failure = dtypes
        .into_iter()
        .try_for_each(|dtype| check(Placement::new(args.device, dtype)?.for_weights(true), &mut outcome))
        .err();
    Ok(outcome)
}

fn check(placement: Placement, outcome: &mut Outcome) -> Result<()> {
    let checks = self_check(placement)?;
    outcome.json["device"] = placement.device_name().into();
    outcome.json["checks"][placement.dtype.to_string()] = json!(checks);
    let failed: Vec<&Check> = checks.iter().filter(|check| !check.passed).collect();
    let largest = checks.iter().map(|check| check.error).fold(0.0, f64::max);
    let (passed, all) = (checks.len() - failed.len(), checks.len());
    outcome.lines.push(format!("{placement}: {passed} of {all} checks agree with the CPU in f32; largest relative error {largest:.1e}"));
    outcome.lines.extend(
        failed
            .iter()
            .map(|check| format!("  failed: {}, {}: {:.1e}", check.subject, check.name, check.error)),
    );
    if failed.is_empty() {
        Ok(())
    } else {
        Err(anyhow!("{placement} does not agree with the CPU; do not trust its results"))
    }
}
