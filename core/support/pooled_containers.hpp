#pragma once

#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "core/support/pool.hpp"

// For members of what cannot outlive a run; see Pool.
namespace ranksim::detail::pooled {

template <class T>
using List = std::list<T, PoolAllocator<T>>;
template <class T>
using Set = std::set<T, std::less<T>, PoolAllocator<T>>;
template <class Key, class T>
using Map = std::map<Key, T, std::less<Key>, PoolAllocator<std::pair<const Key, T>>>;
template <class Key, class T>
using Multimap = std::multimap<Key, T, std::less<Key>, PoolAllocator<std::pair<const Key, T>>>;
template <class Key, class T, class Hash = std::hash<Key>>
using HashMap =
    std::unordered_map<Key, T, Hash, std::equal_to<Key>, PoolAllocator<std::pair<const Key, T>>>;

}  // namespace ranksim::detail::pooled
