#include "tilegrad/mpi/exchange.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <thread>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view subject = "Replicas";
/// MPI counts in int, so larger tensors go in pieces.
constexpr std::int64_t largest_message = 1 << 28;

/// The Exchanges that have not ended in good order.
int unfinished_exchanges = 0;

bool started_by_launcher() {
    return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_SIZE"},
                               [](const char* variable) { return std::getenv(variable) != nullptr; });
}

// MPI_Finalize waits for every rank. A process that exits without it makes the launcher end the job instead.
void finalize_if_all_is_well() {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0 && unfinished_exchanges == 0) MPI_Finalize();
}

std::string_view doing(Collective call) {
    constexpr std::string_view phrases[] = {"calls broadcast", "calls average_gradients", "calls average",
                                            "calls barrier", "has finished"};
    return phrases[static_cast<std::size_t>(call)];
}

/// Whether `request` completed in time. A long wait sleeps, so that it leaves the core to the ranks that work.
bool completes(MPI_Request& request, double timeout_seconds) {
    const double start = MPI_Wtime();
    for (int done = 0;;) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        const double waited = MPI_Wtime() - start;
        if (done != 0 || waited > timeout_seconds) return done != 0;
        if (waited > 0.002) std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 20, 0.01)));
    }
}

}  // namespace

/// MPI may write to these buffers until a request completes, which after a failure may be never.
struct Exchange::Handles {
    MPI_Comm communicator = MPI_COMM_NULL;
    Greeting sent{};
    std::vector<Greeting> received;
    std::vector<MPI_Request> sums;
    Tensors summed;
};

std::unique_ptr<Exchange> Exchange::join(double timeout_seconds) {
    int initialized = 0;
    int finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    require(finalized == 0, subject, "MPI has been finalized; make and destroy the Replicas before MPI_Finalize");
    if (initialized == 0) {
        if (!started_by_launcher()) return nullptr;
        int provided = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
        std::atexit(finalize_if_all_is_well);
    }
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return std::unique_ptr<Exchange>(size == 1 ? nullptr : new Exchange(timeout_seconds));
}

// The communicator keeps MPI's default handler, under which an error in MPI itself prints and ends the job.
Exchange::Exchange(double timeout_seconds)
    : handles_(std::make_unique<Handles>()),
      timeout_seconds_(timeout_seconds),
      exceptions_at_start_(std::uncaught_exceptions()) {
    MPI_Comm_dup(MPI_COMM_WORLD, &handles_->communicator);
    MPI_Comm_rank(handles_->communicator, &rank_);
    MPI_Comm_size(handles_->communicator, &size_);
    handles_->received.resize(size_);
    ++unfinished_exchanges;
}

Exchange::~Exchange() {
    int finalized = 0;
    MPI_Finalized(&finalized);
    // Not MPI_Abort, which would end the process before a handler further up can print the exception.
    if (finalized == 0 && !broken_ && std::uncaught_exceptions() == exceptions_at_start_) {
        const auto greetings = gather({Collective::Leave}, std::numeric_limits<double>::infinity());
        if (std::ranges::count(greetings, Collective::Leave, &Greeting::call) == size_) {
            MPI_Comm_free(&handles_->communicator);
            --unfinished_exchanges;
            return;
        }
        std::fprintf(stderr, "Replicas: rank %d has finished while others still train; the job ends\n", rank_);
    } else if (finalized == 0) {
        std::fprintf(stderr, "Replicas: rank %d has failed; the job ends when its process does\n", rank_);
    }
    [[maybe_unused]] const Handles* const left_to_mpi = handles_.release();
}

std::vector<Greeting> Exchange::gather(const Greeting& own, double timeout_seconds) {
    handles_->sent = own;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(&handles_->sent, sizeof own, MPI_BYTE, handles_->received.data(), sizeof own, MPI_BYTE,
                   handles_->communicator, &request);
    return completes(request, timeout_seconds) ? handles_->received : std::vector<Greeting>();
}

std::vector<Greeting> Exchange::meet(const Greeting& own) {
    require(!broken_, subject, "an earlier call failed, so the ranks are out of step; end the program");
    broken_ = true;
    std::vector<Greeting> greetings = gather(own, timeout_seconds_);
    require(!greetings.empty(), subject,
            "rank {} {}, and has waited {} s for the others; one is stuck, or needs a larger timeout_seconds",
            rank_, doing(own.call), timeout_seconds_);
    for (int other = 0; other < size_; ++other) {
        require(greetings[other].call == own.call, subject,
                "rank {} {}, but rank {} {}; every rank must make the same calls", rank_, doing(own.call), other,
                doing(greetings[other].call));
        require(
            greetings[other].fingerprint == own.fingerprint, subject,
            "rank {} {} with other shapes, dtypes or bucket_bytes than rank {}; every rank needs the same model",
            rank_, doing(own.call), other);
    }
    broken_ = false;
    return greetings;
}

void Exchange::broadcast(const Tensor& x) {
    void* const data = visit_dtype(x.dtype(), [&]<class T>() -> void* { return x.mutable_data<T>(); });
    const std::int64_t bytes = x.numel() * static_cast<std::int64_t>(size_of(x.dtype()));
    for (std::int64_t done = 0; done < bytes; done += largest_message) {
        MPI_Bcast(static_cast<std::byte*>(data) + done, static_cast<int>(std::min(largest_message, bytes - done)),
                  MPI_BYTE, 0, handles_->communicator);
    }
}

void Exchange::start_sum(const Tensor& x) {
    handles_->summed.push_back(x);
    const auto start = [&](auto* data, MPI_Datatype type) {
        for (std::int64_t done = 0; done < x.numel(); done += largest_message) {
            MPI_Iallreduce(MPI_IN_PLACE, data + done, static_cast<int>(std::min(largest_message, x.numel() - done)),
                           type, MPI_SUM, handles_->communicator, &handles_->sums.emplace_back());
        }
    };
    if (x.dtype() == DType::Float64) {
        start(x.mutable_data<double>(), MPI_DOUBLE);
    } else {
        start(x.mutable_data<float>(), MPI_FLOAT);
    }
}

void Exchange::finish_sums() {
    MPI_Waitall(static_cast<int>(handles_->sums.size()), handles_->sums.data(), MPI_STATUSES_IGNORE);
    handles_->sums.clear();
    handles_->summed.clear();
}

}  // namespace tilegrad::detail
