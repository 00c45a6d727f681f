#include "tests/pictures/subjects.hpp"

#include "harness/pictures/pictures.hpp"
#include "harness/pictures/recorder.hpp"
#include "harness/run/outcome.hpp"

namespace ranksim::tests {

using namespace std::chrono_literals;

Drawing draw(const Subject& subject, const std::string& title, const harness::Sources& sources) {
  harness::Recorder recorder(subject.options.ranks, subject.spans_max);
  const Report report =
      harness::carry_out(subject.options, subject.program, {.watchers = {&recorder}}).report;
  const harness::Timeline timeline = recorder.timeline(report);
  return {report, harness::write_chrome_trace(timeline, report),
          harness::write_html_page(timeline, report, {title, title}, sources)};
}

Subject training(Options options, int steps) {
  return {std::move(options), [steps](Rank& self) {
            Tensor grad = self.full({4}, 1).set_label("grad");
            for (int step = 0; step < steps; ++step) {
              const auto scope = self.scope("step " + std::to_string(step));
              self.compute(100us);
              self.world().all_reduce(grad, ReduceOp::avg);
            }
          }};
}

Subject ring_of_sends(int ranks) {
  return {{.ranks = ranks}, [](Rank& self) {
            const Tensor token = self.zeros({1});
            self.compute(2ms);
            self.world().send(token, (self.rank() + 1) % self.size());
            self.world().recv(token, (self.rank() + self.size() - 1) % self.size());
          }};
}

Subject crossed_groups() {
  return {{.ranks = 4}, [](Rank& self) {
            const ProcessGroup other = *self.world().split(0, self.rank());
            (self.rank() == 0 ? other : self.world()).barrier();
            (self.rank() == 0 ? self.world() : other).barrier();
          }};
}

Subject medley() {
  return {{.ranks = 4}, [](Rank& self) {
            const ProcessGroup world = self.world();
            const ProcessGroup pair = *world.split(self.rank() / 2, 0);
            const auto scope = self.scope("outer");
            Work first = world.all_reduce_async(self.zeros({4}));
            Work second = world.all_reduce_async(self.zeros({4}));
            Work beside = pair.all_reduce_async(self.zeros({4}));
            {
              const auto inner = self.scope("inner");
              self.compute(10us);
            }
            while (!first.done()) {
            }
            second.wait();
            beside.wait();
            const Tensor out = self.zeros({4});
            const Tensor in = self.zeros({4});
            world.batch([&] {
              world.send(out, (self.rank() + 1) % 4);
              world.recv(in, (self.rank() + 3) % 4);
            });
            if (self.rank() == 0) self.store().set("ready", "1");
            self.store().get("ready");
          }};
}

Subject hostile() {
  return {{.ranks = 3}, [](Rank& self) {
            const std::string text(hostile_text);
            ProcessGroup group = *self.world().split(0, self.rank());
            group.set_label(text);
            const auto scope = self.scope(text);
            const CallOptions there{.site = {hostile_text.data(), 1}};
            group.all_reduce(self.zeros({1}).set_label(text), ReduceOp::sum, there);
            if (self.rank() == 0) self.store().get(text);
            group.barrier(there);
          }};
}

}  // namespace ranksim::tests
