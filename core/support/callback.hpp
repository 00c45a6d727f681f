#pragma once

namespace ranksim::detail {

/// A member function bound to its object. Unlike a std::function, it may destroy its own holder
/// while it runs, as a socket's callback does when it closes the socket.
class Callback {
 public:
  Callback() = default;

  template <auto Method, class Owner>
  static Callback to(Owner* owner) {
    return {[](void* object) { (static_cast<Owner*>(object)->*Method)(); }, owner};
  }

  explicit operator bool() const { return function_ != nullptr; }
  void operator()() const { function_(object_); }
  const void* object() const { return object_; }

 private:
  Callback(void (*function)(void*), void* object) : function_(function), object_(object) {}

  void (*function_)(void*) = nullptr;
  void* object_ = nullptr;
};

}  // namespace ranksim::detail
