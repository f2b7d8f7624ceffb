#include <ringside/error.hpp>

#include "python/native/bindings.hpp"

namespace ringside::python {
namespace {

template <class Exception>
nb::object add_exception(nb::module_& module, const char* name, nb::handle bases) {
  nb::object type = nb::steal(PyErr_NewException((std::string("ringside.") + name).c_str(), bases.ptr(), nullptr));
  module.attr(name) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Exception& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type), decoded(error.what()).ptr());
        }
      },
      type.ptr());
  return type;
}

}  // namespace
}  // namespace ringside::python

NB_MODULE(native, module) {
  using namespace ringside;
  using namespace ringside::python;
  nb::set_leak_warnings(false);  // Tensors that view a trainer's weights may live to the end of the process.
  module.attr("version") = RINGSIDE_VERSION;
  // The latest translator is tried first.
  const nb::object error = add_exception<Error>(module, "Error", PyExc_RuntimeError);
  add_exception<InputError>(module, "InputError", nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  add_exception<Interrupted>(module, "Interrupted", error);
  add_process(module);
  add_loader(module);
  add_options(module);
  add_trainer(module);
  add_watch(module);
}
