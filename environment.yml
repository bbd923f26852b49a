# micromamba create -f environment.yml   (or: conda env create -f environment.yml)
name: intrinlab
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - numpy>=2.0
  - llvmlite>=0.50,<0.51
  - matplotlib-base>=3.9
  - pillow>=10
  - psutil>=6
  - pygments>=2.18
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - pyopencl>=2025.1
  - pocl
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - papermill>=2.6
  - huggingface_hub>=1.0
  - safetensors>=0.6
  - tokenizers>=0.22,<1
  - pip
  - pip:
      - --editable .[emulator,bfloat16]
