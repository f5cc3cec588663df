#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace tilegrad {

namespace detail {
/// The most axes that need no heap. A convolution's packed weights have that many.
inline constexpr std::size_t inline_rank = 7;
}  // namespace detail

/// A vector of trivially copyable values that stores up to `Inline` of them without allocating. It has the usual
/// members of `std::vector`, and converts to and from one.
template <class T, std::size_t Inline = detail::inline_rank>
class SmallVector {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    /// @cond
    using value_type = T;
    using size_type = std::size_t;
    using reference = T&;
    using const_reference = const T&;
    using iterator = T*;
    using const_iterator = const T*;

    // Copies take the whole buffer. The empty statement tells the compiler that this is fine, without zeroing it.
    SmallVector() noexcept { __asm__("" : "=m"(buffer_)); }
    explicit SmallVector(size_type count, T value = T()) : SmallVector() { resize(count, value); }
    SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
    SmallVector(const std::vector<T>& values) : SmallVector(values.begin(), values.end()) {}
    template <std::input_iterator Iterator>
    SmallVector(Iterator first, Iterator last) : SmallVector() {  // NOLINT(performance-unnecessary-value-param)
        for (; first != last; ++first) push_back(static_cast<T>(*first));
    }
    SmallVector(const SmallVector& other) : SmallVector() { copy_from(other); }
    SmallVector(SmallVector&& other) noexcept { take_from(other); }
    ~SmallVector() { release(); }

    SmallVector& operator=(const SmallVector& other) {
        if (this != &other) copy_from(other);
        return *this;
    }
    SmallVector& operator=(SmallVector&& other) noexcept {
        if (this != &other) {
            release();
            take_from(other);
        }
        return *this;
    }

    operator std::vector<T>() const { return std::vector<T>(begin(), end()); }

    size_type size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }
    T* data() noexcept { return data_; }
    const T* data() const noexcept { return data_; }
    T* begin() noexcept { return data_; }
    T* end() noexcept { return data_ + size_; }
    const T* begin() const noexcept { return data_; }
    const T* end() const noexcept { return data_ + size_; }
    auto rbegin() const noexcept { return std::reverse_iterator(end()); }
    auto rend() const noexcept { return std::reverse_iterator(begin()); }
    T& operator[](size_type index) noexcept { return data_[index]; }
    const T& operator[](size_type index) const noexcept { return data_[index]; }
    const T& at(size_type index) const {
        if (index >= size_) throw std::out_of_range("SmallVector::at");
        return data_[index];
    }
    T& front() noexcept { return data_[0]; }
    T& back() noexcept { return data_[size_ - 1]; }
    const T& front() const noexcept { return data_[0]; }
    const T& back() const noexcept { return data_[size_ - 1]; }

    void reserve(size_type count) {
        if (count > capacity_) [[unlikely]] {
            grow(count);
        }
    }
    void resize(size_type count, T value = T()) {
        reserve(count);
        for (size_type i = size_; i < count; ++i) data_[i] = value;
        size_ = count;
    }
    void assign(size_type count, T value) {
        clear();
        resize(count, value);
    }
    void push_back(T value) {
        reserve(size_ + 1);
        data_[size_++] = value;
    }
    void pop_back() noexcept { --size_; }
    void clear() noexcept { size_ = 0; }

    T* insert(const T* position, T value) {
        const auto index = static_cast<size_type>(position - data_);
        push_back(value);
        for (size_type i = size_ - 1; i > index; --i) data_[i] = data_[i - 1];
        data_[index] = value;
        return data_ + index;
    }
    template <std::input_iterator Iterator>
    T* insert(const T* position, Iterator first, Iterator last) {
        const auto index = position - data_;
        auto next = index;
        for (const T& value : SmallVector(first, last)) insert(data_ + next++, value);
        return data_ + index;
    }
    T* erase(const T* first, const T* last) noexcept {
        T* gap = data_ + (first - data_);
        T* target = gap;
        for (; last != end(); ++last) *target++ = *last;
        size_ = static_cast<size_type>(target - data_);
        return gap;
    }
    T* erase(const T* position) noexcept { return erase(position, position + 1); }

    friend bool operator==(const SmallVector& a, const SmallVector& b) noexcept {
        if (a.size_ != b.size_) return false;
        for (size_type i = 0; i < a.size_; ++i) {
            if (!(a.data_[i] == b.data_[i])) return false;
        }
        return true;
    }
    /// @endcond

private:
    T* inline_data() noexcept { return reinterpret_cast<T*>(buffer_); }
    bool on_heap() const noexcept { return capacity_ > Inline; }

    void release() noexcept {
        if (on_heap()) ::operator delete(data_);
    }
    [[gnu::noinline]] void grow(size_type count) {
        const size_type capacity = count > 2 * capacity_ ? count : 2 * capacity_;
        T* larger = std::allocator<T>().allocate(capacity);
        std::memcpy(static_cast<void*>(larger), data_, size_ * sizeof(T));
        release();
        data_ = larger;
        capacity_ = capacity;
    }
    void copy_from(const SmallVector& other) {
        if (other.on_heap()) [[unlikely]] {
            reserve(other.size_);
            std::memcpy(static_cast<void*>(data_), other.data_, other.size_ * sizeof(T));
        } else {
            // A copy of fixed size is a few moves; one of `size_` elements is a call.
            std::memcpy(static_cast<void*>(data_), other.buffer_, sizeof buffer_);
        }
        size_ = other.size_;
    }
    void take_from(SmallVector& other) noexcept {
        std::memcpy(buffer_, other.buffer_, sizeof buffer_);
        data_ = other.on_heap() ? other.data_ : inline_data();
        size_ = other.size_;
        capacity_ = other.capacity_;
        other.data_ = other.inline_data();
        other.size_ = 0;
        other.capacity_ = Inline;
    }

    T* data_ = inline_data();
    size_type size_ = 0;
    size_type capacity_ = Inline;
    alignas(T) unsigned char buffer_[Inline * sizeof(T)];
};

}  // namespace tilegrad
