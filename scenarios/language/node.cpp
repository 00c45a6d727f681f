#include "scenarios/language/node.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <ranksim/scenario.hpp>
#include <sstream>

#include "core/support/text.hpp"
#include "scenarios/language/source_text.hpp"
#include "scenarios/language/typo_checks.hpp"

namespace ranksim::scenarios {
namespace {

using detail::quote;

constexpr std::size_t depth_max = 64;
/// Counted with every alias expanded, since that is what reading the steps costs.
constexpr std::size_t nodes_max = 4'000'000;
constexpr std::size_t text_bytes_max = std::size_t{64} << 20U;

/// Builds Nodes from yaml-cpp's events. Its own tree would let through duplicate keys, cycles and a
/// second document, and does not merge.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(const char* file, const TypoChecks& typos) : file_(file), typos_(&typos) {}

  Node::Pointer root() const { return root_; }
  /// As a clause, the innermost one that has not been closed.
  std::string open_bracket() const {
    if (open_.empty() || !open_.back().is_in_brackets) return "";
    return fmt::format(", inside the bracket that opens on line {}", open_.back().node.site.line);
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (root_) refuse(site_of(mark), "expected one scenario in a file, but more follows it here");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // yaml-cpp marks an absent value with the next token, which may be lines further on.
    const bool has_key = !open_.empty() && open_.back().key;
    add_leaf({.site = has_key ? open_.back().key->site : site_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    require_no_tag(mark, tag);
    TypoChecks::require_closed_quote(text, site_of(mark));
    require_plain_indentation(mark);
    if (!open_.empty() && open_.back().is_in_brackets && tag == "?") {
      const bool is_key = open_.back().node.is(Node::Kind::map) && !open_.back().key;
      typos_->require_whole_number(static_cast<std::size_t>(mark.pos), text, is_key, site_of(mark));
    }
    add_leaf({.kind = Node::Kind::scalar, .site = site_of(mark), .text = text}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) refuse(site_of(mark), "an alias cannot be inside its own anchor");
    add(target->second, YAML::NullAnchor, site_of(mark));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(Node::Kind::list, mark, tag, anchor, style);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(Node::Kind::map, mark, tag, anchor, style);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Subtree {
    Node::Pointer node{};
    std::size_t size = 1;
    std::size_t depth = 1;
    std::size_t text_bytes = 0;
  };

  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool is_in_brackets = false;
    Subtree whole{};      // It gets its node on closing.
    Node::Pointer key{};  // Of the map entry whose value comes next.
    std::map<std::string, int> key_lines{};
    std::vector<Node::Pointer> merged{};
  };

  Site site_of(const YAML::Mark& mark) const { return {file_, typos_->line_within(mark.line + 1)}; }

  void require_no_tag(const YAML::Mark& mark, const std::string& tag) const {
    // "?" and "!" are what plain and quoted nodes get.
    if (tag.size() > 1) refuse(site_of(mark), "scenarios have no tags, got {}", quote(tag));
  }

  // Once for each line, which may be very long.
  void require_plain_indentation(const YAML::Mark& mark) {
    if (open_.empty() || std::exchange(last_line_, mark.line) == mark.line) return;
    if (!open_.back().is_in_brackets) typos_->require_no_tab(site_of(mark));
  }

  void open(Node::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
            YAML::EmitterStyle::value style) {
    require_no_tag(mark, tag);
    require_plain_indentation(mark);
    require_depth(1, site_of(mark));
    open_.push_back({.node = {.kind = kind, .site = site_of(mark)},
                     .anchor = anchor,
                     .is_in_brackets = style == YAML::EmitterStyle::Flow});
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    for (const Node::Pointer& source : closed.merged) {
      if (!source->is(Node::Kind::map)) {
        refuse(source->site, "'<<': expected a map to merge, got {}", source->describe());
      }
      for (const Node::Entry& entry : source->entries) {
        if (closed.key_lines.emplace(entry.key->text, 0).second)
          closed.node.entries.push_back(entry);
      }
    }
    closed.whole.node = std::make_shared<Node>(std::move(closed.node));
    add(closed.whole, closed.anchor, closed.whole.node->site);
  }

  void require_depth(std::size_t below, Site site) const {
    if (open_.size() + below > depth_max)
      refuse(site, "nested deeper than the limit of {}", depth_max);
  }

  void add_leaf(Node node, YAML::anchor_t anchor) {
    const Site site = node.site;
    const std::size_t text_bytes = node.text.size();
    add({.node = std::make_shared<Node>(std::move(node)), .text_bytes = text_bytes}, anchor, site);
  }

  void add(const Subtree& child, YAML::anchor_t anchor, Site site) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = child;
    if (open_.empty()) {
      root_ = child.node;
      return;
    }
    require_depth(child.depth, site);
    Open& parent = open_.back();
    parent.whole.depth = std::max(parent.whole.depth, child.depth + 1);
    parent.whole.size += child.size;
    if (parent.whole.size > nodes_max) {
      refuse(site, "more than the limit of {} values, with aliases expanded", nodes_max);
    }
    parent.whole.text_bytes += child.text_bytes;
    if (parent.whole.text_bytes > text_bytes_max) {
      refuse(site, "more than the limit of {} MiB of text, with aliases expanded",
             text_bytes_max >> 20U);
    }
    if (parent.node.is(Node::Kind::list)) {
      parent.node.items.push_back(child.node);
    } else if (parent.key) {
      add_entry(parent, {std::exchange(parent.key, nullptr), child.node});
    } else if (child.node->is(Node::Kind::scalar)) {
      parent.key = child.node;
    } else {
      refuse(site, "expected a key, got {}", child.node->describe());
    }
  }

  static void add_entry(Open& map, Node::Entry entry) {
    const Node& key = *entry.key;
    if (const auto [first, is_new] = map.key_lines.emplace(key.text, key.site.line); !is_new) {
      refuse(key.site, "the key {} is there twice; the first is on line {}", quote(key.text),
             first->second);
    }
    if (key.text != "<<") {
      map.node.entries.push_back(std::move(entry));
    } else {
      map.merged =
          entry.value->is(Node::Kind::list) ? entry.value->items : std::vector{entry.value};
    }
  }

  const char* file_;
  const TypoChecks* typos_;
  int last_line_ = -1;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  Node::Pointer root_;
};

}  // namespace

const Node::Entry* Node::find(std::string_view key) const {
  for (const Entry& entry : entries) {
    if (entry.key->text == key) return &entry;
  }
  return nullptr;
}

std::string Node::describe() const {
  if (is(Kind::scalar)) return quote(text);
  if (is(Kind::null)) return "nothing";
  return is(Kind::list) ? "a list" : "a map";
}

Node::Pointer parse_document(std::string_view bytes, const char* file) {
  const std::string text = join_surrogate_escapes(decode_source(bytes, file));
  const TypoChecks typos(text);
  typos.require_scannable(depth_max, nodes_max, file);
  std::istringstream input(typos.marked_text());
  TreeBuilder builder(file, typos);
  try {
    YAML::Parser parser(input);
    if (!parser.HandleNextDocument(builder))
      refuse({file, 1}, "the file is empty; a scenario has keys such as 'ranks'");
    parser.HandleNextDocument(builder);
  } catch (const YAML::Exception& error) {
    const int line = typos.line_within(error.mark.line + 1);
    refuse({file, line}, "this is not valid YAML: {}{}{}", error.msg, builder.open_bracket(),
           typos.likely_cause(line));
  }
  return builder.root();
}

void refuse_formatted(Site site, fmt::string_view format, fmt::format_args arguments) {
  // The site is left out, because the name that it points to goes with the scenario.
  throw ScenarioError(
      fmt::format("{}:{}: {}", site.file, site.line, fmt::vformat(format, arguments)));
}

}  // namespace ranksim::scenarios
