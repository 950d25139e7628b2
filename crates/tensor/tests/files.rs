//! Safetensors files in and out, and the choice of device.

use std::collections::BTreeMap;
use std::fs;

use dissensus_tensor::tch::{Device, Kind};
use dissensus_tensor::{
    DeviceChoice, Dtype, Error, Layout, Libtorch, Placement, TensorFile, TensorWriter, to_vec,
};

#[test]
fn rows_written_in_any_order_make_a_file_that_others_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.safetensors");
    let start = || {
        let layouts = vec![Layout::of::<f32>("x", &[3, 1]), Layout::of::<i64>("ids", &[1])];
        let mut writer =
            TensorWriter::create(&path, layouts, &BTreeMap::from([("a", "b".to_owned())])).unwrap();
        writer.write("x", 1, &[2.0_f32, 3.0]).unwrap();
        writer.write("ids", 0, &[7_i64]).unwrap();
        writer
    };
    assert!(start().write("x", 3, &[0.0_f32]).is_err());
    assert!(start().finish().is_err() && !path.exists());
    let mut writer = start();
    writer.write("x", 0, &[1.0_f32]).unwrap();
    writer.finish().unwrap();

    let bytes = fs::read(&path).unwrap();
    assert_eq!(
        safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("ids").unwrap().data(),
        7_i64.to_le_bytes()
    );
    let file = TensorFile::open(&path).unwrap();
    assert_eq!(to_vec(&file.load("x", Device::Cpu, Kind::Float).unwrap()).unwrap(), [1.0, 2.0, 3.0]);
    assert!(matches!(file.shape("ids"), Err(Error::NotFloat { .. })));

    for length in 0..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(matches!(TensorFile::open(&path), Err(Error::Damaged { .. })), "cut at {length}");
    }
    assert!(matches!(file.load("x", Device::Cpu, Kind::Float), Err(Error::Damaged { .. })));
}

#[test]
fn bf16_is_read_as_bf16_at_any_alignment() {
    let folder = tempfile::tempdir().unwrap();
    for padding in ["", " "] {
        let header = format!(r#"{{"w":{{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}}}{padding}"#);
        let path = folder.path().join("w.safetensors");
        let bytes =
            [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0xc0, 0x3f, 0x20, 0xc1]].concat();
        fs::write(&path, bytes).unwrap();
        let loaded = TensorFile::open(&path).unwrap().load("w", Device::Cpu, Kind::BFloat16).unwrap();
        assert_eq!(to_vec(&loaded).unwrap(), [1.5, -10.0]);
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    let absent = Placement::new(DeviceChoice::Cuda(Libtorch::probe().gpus), Dtype::F32);
    assert!(matches!(absent, Err(Error::CudaNotLinked | Error::NoGpu | Error::NoSuchGpu { .. })));
    assert_eq!("CUDA:2".parse::<DeviceChoice>().unwrap(), DeviceChoice::Cuda(2));
    assert!("gpu".parse::<DeviceChoice>().is_err() && "f16".parse::<Dtype>().is_err());
}

#[test]
fn cuda_is_linked_exactly_when_libtorch_has_it() {
    let libraries = std::path::Path::new(env!("DISSENSUS_LIBTORCH_LIB"));
    assert_eq!(Libtorch::probe().cuda_linked, libraries.join("libtorch_cuda.so").exists());
}
