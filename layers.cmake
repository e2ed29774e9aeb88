# Each folder of source is a layer and a target: aot/cache is aot_cache. A layer's files may include
# only those of the layers that it USES, directly or through others, and those stand above it here.
# scripts/check_layers.py holds the includes to that.

# What libkbundle is made of. It needs no more than libc at run time.
add_loader_layer(support)
add_loader_layer(loader/gpu USES support)
add_loader_layer(loader/format/model USES loader/gpu)
add_loader_layer(loader/format/patch USES support)
add_loader_layer(loader/format/v1 USES loader/format/model loader/format/patch)
add_loader_layer(loader/format USES loader/format/v1)
add_loader_layer(loader/runtime USES loader/gpu)
add_loader_layer(loader/lookup USES loader/format loader/runtime)
add_loader_layer(loader/api USES loader/lookup)

if(NOT AITER_AOT_TOOLS)
  return()
endif()

# libkbslim is the loader and these.
add_shim_layer(shim/note USES loader/gpu)
add_shim_layer(shim/runtime USES shim/note loader/runtime)

add_layer(support/host USES support LINKS llvm_object fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

add_layer(tuning/csv USES support/host loader/format/model)
add_layer(tuning/tables USES tuning/csv)

add_layer(bundler/model USES support/host loader/format/model)
add_layer(bundler/input USES bundler/model loader/format)
add_layer(bundler/jit USES bundler/input LINKS re2_library ${ZLIB_LIBRARY})
add_layer(bundler/patch USES support/host loader/format/patch)
add_layer(bundler/delta USES bundler/model bundler/patch LINKS ${LZ4_ARCHIVE})
add_layer(bundler/write USES bundler/delta loader/format)
add_layer(bundler/edit USES bundler/input bundler/write)

add_layer(packaging/wheel USES bundler/edit LINKS ${MINIZIP_ARCHIVE} re2_library ${ZLIB_LIBRARY})

add_layer(slim/elf USES support/host)
add_layer(slim/analysis USES slim/elf shim/note LINKS llvm_x86)
add_layer(slim/code USES slim/elf shim/note bundler/input LINKS ${LZ4_ARCHIVE})
add_layer(slim/library USES slim/analysis slim/code)
add_layer(slim/package USES slim/library packaging/wheel)

add_layer(aot/manifest USES tuning/tables LINKS re2_library)
add_layer(aot/job USES bundler/jit LINKS re2_library)
add_layer(aot/plan USES aot/manifest aot/job bundler/edit loader/runtime)
add_layer(aot/cache USES support/host LINKS re2_library)
add_layer(aot/schedule USES support/host)
add_layer(aot/toolchain USES aot/job aot/cache aot/manifest)
add_layer(aot/build USES aot/plan aot/schedule aot/toolchain)
add_layer(aot/cc/command USES aot/cache loader/gpu)
add_layer(aot/cc/source USES aot/cache)
add_layer(aot/cc/object USES support/host loader/gpu)
add_layer(aot/cc/run USES aot/cc/command aot/schedule aot/toolchain)
add_layer(aot/cc/hip USES aot/cc/run aot/cc/source aot/cc/object)
add_layer(aot/cc USES aot/cc/hip)
add_layer(aot/hook USES aot/build aot/cc/run)
add_layer(aot/stubs USES bundler/input)
add_layer(aot/tuner/gpu USES aot/manifest aot/cache loader/runtime)
add_layer(aot/tuner/bench USES aot/tuner/gpu aot/toolchain bundler/write)
add_layer(aot/tuner/files USES aot/tuner/bench)
add_layer(aot/tuner USES aot/build aot/tuner/files)
add_layer(aot/triage USES aot/manifest packaging/wheel loader/lookup)
add_layer(aot/doctor USES aot/plan aot/toolchain aot/triage)
add_layer(aot/report USES tuning/tables loader/lookup slim/package)
add_layer(aot/cli/flags USES aot/build aot/report)
add_layer(aot/cli/commands USES aot/cli/flags aot/cc aot/doctor aot/hook aot/stubs aot/tuner)
add_layer(aot/cli USES aot/cli/commands LINKS CLI11::CLI11)
