"""From a trained classifier to a C header. `template.h` is the model that runs on the device."""
