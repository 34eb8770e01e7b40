# Files are chosen by name: a Git LFS pointer counts as text, so `types: [binary]` would skip it.
# The option is in `entry` because a user's `args` would replace the hook's own.
- id: qlint
  name: qlint
  description: Check the quantization of TFLite and Circle models.
  entry: qlint --allow-no-models
  language: python
  files: (?i)\.(tflite|circle|task|litertlm|lite|tfl|bin)$
  require_serial: true

- id: qlint-c-arrays
  name: qlint (C arrays)
  description: Check the models that C and C++ files hold as byte arrays.
  entry: qlint --allow-no-models
  language: python
  files: (?i)\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inc|ino)$
  require_serial: true
