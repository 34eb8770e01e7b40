name: qlint
description: Check the quantization of TFLite and Circle models.
branding:
  icon: check-square
  color: blue

inputs:
  paths:
    description: Models, folders or glob patterns, one on each line.
    default: "."
  granularity:
    description: What weights must be (channel, layer, block or any), then any OPERATOR=MODE.
    default: ""
  target:
    description: Runtimes or accelerators to check against, separated by spaces or lines.
    default: ""
  max-arena:
    description: TFLite Micro's arena must fit in this size, such as 256KiB.
    default: ""
  fail-on:
    description: The lowest level that fails the job (error, warning, note or never).
    default: ""
  samples:
    description: Inputs to run the models on (.npy, .npz, a folder, or the word synthetic).
    default: ""
  reference:
    description: The float model to compare with, on those samples.
    default: ""
  min-snr:
    description: A lower signal-to-noise ratio, in dB, is an error.
    default: ""
  min-agreement:
    description: Less top-1 agreement, in percent, is an error.
    default: ""
  run-models:
    description: Whether to install LiteRT for a settings file that names samples.
    default: "false"
  args:
    description: Further qlint options, quoted as in a shell.
    default: ""
  working-directory:
    description: Where qlint runs. The settings there hold for models with none above them.
    default: "."
  upload-sarif:
    description: "Whether to upload to code scanning, which needs `security-events: write`."
    default: "true"
  category:
    description: The code scanning category. Each use in one workflow run needs its own.
    default: qlint
  python-version:
    description: The Python that qlint runs on. The job's own Python is left alone.
    default: "3.13"

outputs:
  exit-code:
    description: 0 passed, 1 findings, 2 something could not be checked.
    value: ${{ steps.lint.outputs.exit-code }}
  sarif-file:
    description: The path of the SARIF report; empty if a mistake in the options left none.
    value: ${{ steps.lint.outputs.sarif-file }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install qlint
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHON: ${{ steps.python.outputs.python-path }}
        QLINT_SAMPLES: ${{ inputs.samples }}
        QLINT_RUN_MODELS: ${{ inputs.run-models }}
        QLINT_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/action_step.sh" install

    - id: lint
      name: Check the models
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHON: ${{ steps.install.outputs.python }}
        QLINT_PATHS: ${{ inputs.paths }}
        QLINT_GRANULARITY: ${{ inputs.granularity }}
        QLINT_TARGET: ${{ inputs.target }}
        QLINT_MAX_ARENA: ${{ inputs.max-arena }}
        QLINT_FAIL_ON: ${{ inputs.fail-on }}
        QLINT_SAMPLES: ${{ inputs.samples }}
        QLINT_REFERENCE: ${{ inputs.reference }}
        QLINT_MIN_SNR: ${{ inputs.min-snr }}
        QLINT_MIN_AGREEMENT: ${{ inputs.min-agreement }}
        QLINT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}
        QLINT_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/action_step.sh" lint

    - id: upload
      name: Upload to code scanning
      if: steps.lint.outputs.upload == 'true'
      uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
      with:
        sarif_file: ${{ steps.lint.outputs.sarif-file }}
        category: ${{ inputs.category }}

    - id: verdict
      name: Fail if qlint did
      shell: bash
      env:
        EXIT_CODE: ${{ steps.lint.outputs.exit-code }}
      run: exit "$EXIT_CODE"
