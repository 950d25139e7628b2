//! Numbers on their way between the host and a device.

use tch::{Device, Kind, Tensor};

use crate::Error;

/// A tensor's values as f32, row after row, from any device and type.
pub fn to_vec(tensor: &Tensor) -> Result<Vec<f32>, Error> {
    let tensor = tensor.f_detach()?.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_contiguous()?;
    let mut values = vec![0.0; tensor.numel()];
    tensor.f_copy_data(&mut values, tensor.numel())?;
    Ok(values)
}

/// A copy on `device` of a small tensor on the CPU. A plain copy to a GPU would wait for all the work that is queued there.
pub fn send(tensor: &Tensor, device: Device) -> Result<Tensor, Error> {
    if !device.is_cuda() || tensor.numel() == 0 {
        return Ok(tensor.f_to_device(device)?);
    }
    Ok(tensor.f_internal_pin_memory(device)?.f_to_device_(device, tensor.f_kind()?, true, false)?)
}

/// An index tensor on a device.
pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Result<Tensor, Error> {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    send(&Tensor::f_from_slice(&values)?, device)
}

/// A copy on the CPU. From a GPU it goes through locked memory, which is several times as fast.
pub fn fetch(tensor: &Tensor) -> Result<Tensor, Error> {
    let copy = tensor.f_to_device_(Device::Cpu, tensor.f_kind()?, true, false)?;
    if let Device::Cuda(index) = tensor.device() {
        tch::Cuda::synchronize(index as i64);
    }
    Ok(copy)
}
