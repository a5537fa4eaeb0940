// Marks itself as Ferrule's own replacement for libonnxruntime does.
extern "C" __attribute__((visibility("default"))) void ferrule_ort_drop_in() {}
