//! From WGSL to each API's own language, with the options that wgpu gives naga.

use naga::back::{hlsl, msl, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ResourceBinding, StorageAccess};
use situ_shaders::{Compiler, Shader, Target};

/// A shader that is valid for its target.
pub struct Valid {
    pub module: Module,
    info: ModuleInfo,
    compiler: Compiler,
    /// Whether it keeps the checks that only users' kernels have.
    is_custom: bool,
}

impl Valid {
    pub fn new(shader: &Shader, source: &str, target: &Target) -> Valid {
        let module = naga::front::wgsl::parse_str(source);
        let module = module.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        let mut allowed = Capabilities::default();
        allowed.set(Capabilities::FLOAT64, target.f64);
        allowed.set(Capabilities::SHADER_INT64, target.int64);
        allowed.set(Capabilities::SUBGROUP, target.subgroup_sizes.is_some());
        allowed.set(Capabilities::SHADER_FLOAT16, target.f16);
        allowed.set(Capabilities::COOPERATIVE_MATRIX, target.matrix_side.is_some());
        let info = Validator::new(ValidationFlags::all(), allowed).validate(&module);
        let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        Valid { module, info, compiler: target.compiler, is_custom: shader.is_custom() }
    }

    /// The extension and the text of what the target's compiler is given, unless that is SPIR-V.
    pub fn translate(&self) -> Option<(&'static str, String)> {
        match self.compiler {
            Compiler::Fxc => Some(("hlsl", self.hlsl(hlsl::ShaderModel::V5_1))),
            Compiler::Dxc => Some(("hlsl", self.hlsl(hlsl::ShaderModel::V6_2))),
            Compiler::Metal => Some(("msl", self.msl())),
            Compiler::Other => {
                let options = spv::Options { lang_version: (1, 3), ..Default::default() };
                spv::write_vec(&self.module, &self.info, &options, None).unwrap();
                None
            }
        }
    }

    /// Each buffer, and whether it is writable.
    fn buffers(&self) -> impl Iterator<Item = (ResourceBinding, bool)> {
        self.module.global_variables.iter().filter_map(|(_, variable)| {
            let writable = match variable.space {
                AddressSpace::Storage { access } => access.contains(StorageAccess::STORE),
                _ => false,
            };
            Some((variable.binding?, writable))
        })
    }

    fn hlsl(&self, shader_model: hlsl::ShaderModel) -> String {
        // The uniform is bound at a dynamic offset, for which wgpu has naga clamp indices.
        let bind = |(buffer, _): (ResourceBinding, bool)| {
            let (register, restrict_indexing) = (buffer.binding, buffer.binding == 0);
            (buffer, hlsl::BindTarget { register, restrict_indexing, ..Default::default() })
        };
        let options = hlsl::Options {
            shader_model,
            binding_map: self.buffers().map(bind).collect(),
            fake_missing_bindings: false,
            restrict_indexing: true,
            zero_initialize_workgroup_memory: self.is_custom,
            force_loop_bounding: self.is_custom,
            ..Default::default()
        };
        let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
        let mut writer = hlsl::Writer::new(&mut text, &options, &pipeline);
        let written = writer.write(&self.module, &self.info, None).unwrap();
        assert_eq!(written.entry_point_names[0].as_deref(), Ok("main"));
        text
    }

    fn msl(&self) -> String {
        let bind = |(buffer, mutable): (ResourceBinding, bool)| {
            let slot = Some(buffer.binding as u8);
            (buffer, msl::BindTarget { buffer: slot, mutable, ..Default::default() })
        };
        let resources = msl::EntryPointResources {
            resources: self.buffers().map(bind).collect(),
            sizes_buffer: Some(30),
            ..Default::default()
        };
        let clamp = BoundsCheckPolicy::Restrict;
        let options = msl::Options {
            lang_version: (2, 4),
            per_entry_point_map: [("main".to_owned(), resources)].into(),
            fake_missing_bindings: false,
            bounds_check_policies: BoundsCheckPolicies {
                index: clamp,
                buffer: clamp,
                ..Default::default()
            },
            zero_initialize_workgroup_memory: self.is_custom,
            force_loop_bounding: self.is_custom,
            ..Default::default()
        };
        let (text, written) =
            msl::write_string(&self.module, &self.info, &options, &Default::default()).unwrap();
        written.entry_point_names[0].as_ref().unwrap();
        text
    }
}
